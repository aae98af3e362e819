"""Pages: the content between the header and the footer."""
