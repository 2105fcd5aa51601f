"""Deployment bags balanced over the k-means clusters of an auto-encoder's codes."""

from ml_collections import ConfigDict

from asm_jax.balancing import auto_encoder
from asm_jax.balancing.scheme import Balance, Scheme
from asm_jax.data.sets import Problem
from asm_jax.models.network import Network
from asm_jax.training.loop import Trainer


def balance(problem: Problem, network: Network, trainer: Trainer, config: ConfigDict) -> Balance:
    from sklearn.cluster import KMeans

    params, coded = auto_encoder.pretrain(problem, network, trainer, config)
    model = KMeans(auto_encoder.cluster_count(problem, config), n_init=3, random_state=config.seed)
    return auto_encoder.by_cluster(problem, model.fit_predict(coded.deployment.rows[:]), params, config)


SCHEME = Scheme(balance, reads=("clusters", "clustering.warm_start", *auto_encoder.READS))
