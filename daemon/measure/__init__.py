"""What can be measured of scores and samples, as pure functions."""
