"""OCR of scanned pages, image files and slides, through the tesseract program."""
