"""The closed form: for one alpha by a factorization, and for many by a spectrum."""
