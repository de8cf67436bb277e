"""The floating-point operations in the products of the protein models' layers, at `n` residues."""

C_Z, C_S, C_M, C_TOKEN, C_ATOM, HEADS = 128, 384, 64, 768, 128, 16
ATOMS_PER_RESIDUE, KEYS_PER_ATOM = 8, 128


def pair_layer(n: int) -> float:
    return 2 * n * n * C_Z * (34 * C_Z + 6 * n)


def pairformer_layer(n: int) -> float:
    return pair_layer(n) + 2 * n * C_S * (17 * C_S + 2 * n) + 2 * n * n * C_Z * HEADS


def msa_layer(n: int, rows: int) -> float:
    """Boltz's has an outer product of 32 by 32 channels, and averages with 8 heads of 32."""
    outer = 2 * n * (rows * 64 * C_M + n * 32 * 32 * (rows + C_Z))
    averaging, transition = 2 * rows * n * 256 * (3 * C_M + n), 24 * rows * n * C_M**2
    return pair_layer(n) + outer + averaging + transition


def token_layer(n: int, squares: int = 13, c_condition: int = C_TOKEN, samples: int = 1) -> float:
    """Its weights are so many `squares` of the width. The samples share the conditioning."""
    return 2 * n * C_TOKEN * (samples * (squares * C_TOKEN + 2 * n) + 6 * c_condition)


def atom_layer(n: int, squares: int = 13, samples: int = 1) -> float:
    """No step changes its conditioning, so that does not count."""
    return 2 * samples * ATOMS_PER_RESIDUE * n * C_ATOM * (squares * C_ATOM + 2 * KEYS_PER_ATOM)
