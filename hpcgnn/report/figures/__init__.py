"""The figures. `plan` gathers each one's data, and `draw` turns data alone into pictures."""
