"""Real problems that the default must solve without settings, each between a floor and a ceiling."""
