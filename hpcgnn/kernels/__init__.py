"""Operations on graphs, in plain torch and in Triton, and the exchange between workers."""
