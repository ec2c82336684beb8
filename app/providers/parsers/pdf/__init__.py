"""Parser for PDF files, built on PDFium."""
