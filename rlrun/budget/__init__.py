"""What a trial will spend, and the allowances that hold it to that."""
