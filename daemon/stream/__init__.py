"""Reading sample files, ordering them by context, and planning the next increment."""
