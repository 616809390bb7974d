"""From the raw rows of regular series to their targets and covariates on one grid."""
