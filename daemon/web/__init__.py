"""The dashboard and the report, as self-contained HTML pages."""
