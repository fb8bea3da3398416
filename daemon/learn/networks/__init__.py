"""Building networks, changing their structure and exporting them."""
