"""Ways to give deployment rows weights over groups or clusters."""

from asm_jax.balancing import kmeans, likelihood, oracle, ranking, uniform

SCHEMES = {
    "likelihood": likelihood.SCHEME,
    "ranking": ranking.SCHEME,
    "kmeans": kmeans.SCHEME,
    "none": uniform.SCHEME,
    "oracle": oracle.SCHEME,
}
