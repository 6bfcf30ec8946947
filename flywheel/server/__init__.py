"""`flywheel serve`: each part of the product as a supervised process."""
