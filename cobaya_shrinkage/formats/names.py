"""What the name of a column or an array stands for."""

import math
import re
from collections.abc import Collection
from functools import lru_cache
from itertools import product

from cobaya_shrinkage.statistics import STATISTICS, MultipoleBins

SPECTRUM, CORRELATIONS, BAO = MultipoleBins.statistic, "angular_correlations", "bao"
BAO_ENTRIES = ("qpar", "qper", "qiso", "qap")
# The fiducial values that BAO entries are ratios to. Files add ``_fid`` to these names.
DISTANCES = ("dh_over_rd", "dm_over_rd", "dv_over_rd", "dh_over_dm")
# Numbers that hold for a whole vector.
FACTS = ("z", "shot_noise", *DISTANCES)
POSITIONS = ("mean", "x", "centre")


def _scales(endings: str) -> str:
    """Return the names, such as ``kmin`` and ``thetamin``, of each usual scale with each ending."""
    return " ".join(map("".join, product(("k", "s", "r", "rp", "theta", "nu"), endings.split())))


_ALIASES = {
    "x": "x k kh wavenumber ks kval kvals kbin kbins s r rp radius theta sep separation scale nu",
    "mean": "meanr " + _scales("avg eff mean effective"),
    "centre": "kc " + _scales("nom mid cen cent center centre central centers centres"),
    "low": _scales("min lo low lower left"),
    "high": _scales("max hi high upper right"),
    "edges": "edges kedges binedges",
    "ell": "ell ells l multipole multipoles elleff leff ellavg ellmean",
    "segment": "segment segments seg label",
    "bin": "bin zbin tomobin",
    "n_modes": "nmodes modes nk nmode nummodes",
    "data": "data datavector measurement observed",
    "value": "value values y p pk power pell pl poles spectrum",
    "mocks": "mocks sims simulations realizations realisations samples",
    "ids": "ids id mock mockid mockids sim simulation realization realisation",
    "covariance": "covariance cov covmat c",
    "window": "window w wideangle m",
    "window_k": "windowk theoryx ktheory kin",
    "window_ells": "windowells theorysegment ellsin",
    "window_ells_out": "windowellsout ellsout",
    "shot_noise": "shotnoise sn pshot",
    "z": "z zeff redshift",
    "skip": "skip index idx unnamed0 i err errs error errors stderr uncertainty npairs meanlogr "
    "ntri ntris ntriangles weightavg seed seeds",
} | {name: name for name in ("target", "triangles", "first", "second", "kind")}
_ALIASES |= {name: f"{name.replace('_', '')}fid" for name in DISTANCES}
_ALIASES |= {k: f"{k} {k}eff {k}avg {k}mean" for k in ("k1", "k2", "k3")}
_MEANINGS = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_WORDS = {"monopole": 0, "mono": 0, "quadrupole": 2, "quad": 2, "hexadecapole": 4, "hexa": 4}
# Beside multipoles and BAO entries, the names that always stand for a measured value.
_VALUE = re.compile(r"xi|wp|[cd](l|ell)|([cd](l|ell))?[teb]{2}")
_KINDS = {
    "xi_plus": "xip(lus)?",
    "xi_minus": "xim(inus)?",
    "gamma_t": "gam(ma)?t",
    "w": "w(theta)?",
}
_ARCMINUTES = {"arcsec": 1 / 60, "arcmin": 1, "deg": 60, "hour": 900, "rad": 10800 / math.pi}
_PREFIX = re.compile(r"^(cl|cell|c_ell|c_l|c(?=[_\d]))_?")
_SPREAD = "err(?:or)?|sig(?:ma)?|std(?:dev)?|var(?:iance)?|unc"
_ERROR_OF = re.compile(rf"(?:{_SPREAD})(.*)|(.*?)(?:{_SPREAD})|[de]((?:pk?|xi|y)\d?)")
BRACKETS = re.compile(r"\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)(?:\^?\{?-?\d\}?|³)?")


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Return a name without its case, units and punctuation."""
    name = re.sub(r"_?h_?(/|per)?_?mpc(-1|\^-1)?$", "", BRACKETS.sub("", name.lower()).strip())
    return re.sub(r"[^a-z0-9]", "", name.replace("ℓ", "ell").replace("ξ", "xi"))


@lru_cache(maxsize=4096)
def meaning(name: str, table: bool = False) -> str | None:
    """Return what a name stands for; None for any other, such as a segment's.

    In a `table`, ``w`` or ``c`` is a column like any other, and no matrix.
    """
    sense = "skip" if re.fullmatch(r"[_\-' ]*|skip\d+", name) else _MEANINGS.get(plain(name))
    return None if table and sense in ("covariance", "target", "window", "mocks") else sense


@lru_cache(maxsize=4096)
def multipole_of(name: str, statistic: str | None = None) -> int:
    """Return ℓ for a name such as ``2``, ``P2`` or ``quadrupole``, and -1 for any other."""
    if name.isdecimal():
        return int(name)
    kinds = [STATISTICS[statistic]] if statistic else STATISTICS.values()
    matches = (re.fullmatch(kind.multipole_names, plain(name)) for kind in kinds)
    return next((int(match[1]) for match in matches if match), _WORDS.get(plain(name), -1))


def fields_of(name: str) -> list[str] | None:
    """Return the two fields that a spectrum's name has, as ``cl_a_b``, ``axb`` or ``TE`` do."""
    pair = _PREFIX.sub("", name.lower())
    splits = re.split(r"\s*[-_×/,]\s*|\s+x\s+", pair), pair.split("x"), list(pair)
    return next((fields for fields in splits if len(fields) == 2 and all(fields)), None)


def kind_of(name: str) -> str | None:
    """Return the real-space correlation that a name such as ``xip`` or ``gammat_1_2`` is of."""
    word = plain(name).rstrip("0123456789")
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, word)), None)


def correlation_of(label: str, part: str) -> tuple[str, str, str]:
    """Return a correlation's kind and its two samples, from its name or its file's in `data`."""
    if (kind := kind_of(label) or kind_of(part)) is None:
        raise ValueError(
            f"{label!r} is none of xip, xim, gamma_t and w. Name the correlations as in `xip_1_2`, "
            "with `columns` or `segment`, or give the arrays `kind`, `first` and `second`."
        )
    pairs = (re.findall(r"\d+", name) for name in (label, part))
    first, second = next((pair for pair in pairs if len(pair) == 2), ("0", "0"))
    return kind, first, second


def arcminutes(unit: str | None, owner: str) -> float:
    """Return the arcminutes in a unit of angle, which `owner` states."""
    for start, size in _ARCMINUTES.items():
        if (unit or "").strip().lower().startswith(start):
            return size
    stated = f"the unit {unit!r}" if unit else "no unit"
    raise ValueError(f"{owner} has {stated}. State one of {', '.join(_ARCMINUTES)}.")


def is_value(name: str, statistic: str | None = None) -> bool:
    """Say whether a name is one that we know as a measured value: ``P0``, ``xip`` or ``TT``."""
    word = plain(name)
    # Without `cl` in front, two fields are told from any two words only where the user says so.
    paired = _PREFIX.match(name.lower()) or (statistic == "angular_spectra" and name.isalnum())
    if (paired and fields_of(name)) or word in BAO_ENTRIES or _VALUE.fullmatch(word):
        return True
    # A number after `w` may as well count weights, unless the user has said what the vector is.
    if kind_of(name) and (word.isalpha() or statistic == CORRELATIONS):
        return True
    return multipole_of(name) >= 0 and not name.isdecimal()


def is_known(name: str) -> bool:
    """Say whether a word is one that a header would use."""
    return bool(plain(name) and meaning(name, True)) or is_value(name)


def is_series(names: Collection[str]) -> bool:
    """Say whether some names differ only in their digits, as ``cl11`` and ``cl22`` do."""
    return len({re.sub(r"\d+", "#", name.lower()) for name in names}) == 1


def stem_of(name: str) -> str:
    """Return a numbered name without its number: ``mock`` for ``mock_07``."""
    return name.rstrip("0123456789").rstrip("_-")


def erring(name: str, others: Collection[str]) -> str | None:
    """Return that of the `others` whose errors a column holds, as ``sigma_P0`` those of ``P0``."""
    if (match := _ERROR_OF.fullmatch(plain(name))) is None:
        return None
    of = match[match.lastindex or 0]
    return next((other for other in others if of in (plain(other), str(multipole_of(other)))), None)
