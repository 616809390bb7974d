"""From bytes to sheets: named columns of cells, with no meaning yet."""
