"""The figures. A `FigureSpec` holds one's data, and `draw` turns data alone into pictures."""
