"""The pages that the tech lead opens each morning."""
