"""Parsers for CSV files and for XLSX, XLS and ODS workbooks."""
