"""Adapting across a sudden shift, with SSUP or SHALFS."""
