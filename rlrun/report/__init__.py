"""Rankings, curves and the HTML page, from run folders."""
