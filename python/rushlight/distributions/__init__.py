"""Probability distributions, with samples, densities and divergences through which gradients flow."""

import sys as _sys

from .. import _missing
from . import (
    _categories,
    _combinations,
    _derived,
    _gamma,
    _gaussians,
    _location,
    _trials,
    constraint_registry,
    constraints,
    distribution,
    kl,
    transforms,
    utils,
)
from ._categories import Categorical, Multinomial, OneHotCategorical, OneHotCategoricalStraightThrough
from ._combinations import Independent, MixtureSameFamily, TransformedDistribution
from ._derived import (
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    Kumaraswamy,
    LogisticNormal,
    LogNormal,
    Pareto,
    RelaxedBernoulli,
    RelaxedOneHotCategorical,
    Weibull,
)
from ._gamma import Beta, Chi2, Dirichlet, Exponential, FisherSnedecor, Gamma
from ._gaussians import LowRankMultivariateNormal, MultivariateNormal
from ._location import Cauchy, Gumbel, Laplace, Normal, StudentT, Uniform
from ._trials import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from .constraint_registry import biject_to, transform_to
from .distribution import Distribution, ExponentialFamily
from .kl import kl_divergence, register_kl
from .transforms import *

__getattr__ = _missing.missing_name_hook(__name__)

# PyTorch has a module for each distribution. Each of those names stands for the module of its family.
_MODULE_NAMES = {
    _categories: "categorical multinomial one_hot_categorical",
    _combinations: "independent mixture_same_family transformed_distribution",
    _derived: "half_cauchy half_normal inverse_gamma log_normal pareto relaxed_bernoulli relaxed_categorical "
    "kumaraswamy logistic_normal weibull",
    _gamma: "beta chi2 dirichlet exponential fishersnedecor gamma",
    _gaussians: "lowrank_multivariate_normal multivariate_normal",
    _location: "cauchy gumbel laplace normal studentT uniform",
    _trials: "bernoulli binomial geometric negative_binomial poisson",
    distribution: "exp_family",
}
for _module, _names in _MODULE_NAMES.items():
    for _name in _names.split():
        globals()[_name] = _sys.modules[f"{__name__}.{_name}"] = _module
