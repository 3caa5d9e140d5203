"""Operations and their derivatives as plain text and LaTeX."""
