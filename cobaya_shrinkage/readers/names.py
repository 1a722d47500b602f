"""What the name of a column or an array stands for, and how files name each statistic."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

_NEVER = "(?!)"


@dataclass(frozen=True)
class Convention:
    """How a file states a statistic.

    Attributes
    ----------
    header : tuple of str
        The columns of a usual table.
    position : str
        The argument of its `Bins` that takes the position.
    stated_by : tuple of str
        Coordinates that only this statistic has.
    scale, multipole : str
        Patterns for the name of the position, and for that of one multipole, with ℓ as a group.
    units : tuple of str
        Those of the position and of the values, where they matter.
    """

    header: tuple[str, ...]
    position: str = "x"
    stated_by: tuple[str, ...] = ()
    scale: str = _NEVER
    multipole: str = _NEVER
    units: tuple[str, ...] = ()

    @property
    def has_multipoles(self) -> bool:
        """Whether its segments are multipoles, so that ``ell`` is no position."""
        return self.multipole != _NEVER


SPECTRUM, BAO = "power_multipoles", "bao"
CONVENTIONS = {
    "generic": Convention(("x", "value")),
    SPECTRUM: Convention(
        ("k", "P0", "P2", "P4"),
        position="k",
        scale="k.*|wavenumber",
        multipole=r"(?:p|pk|power|pell|pl)(\d)k?",
        units=("h/Mpc", "(Mpc/h)³"),
    ),
    "correlation_multipoles": Convention(
        ("s", "xi0", "xi2", "xi4"),
        position="s",
        scale="[sr](avg|eff|mean|mid|min|max)?|sep(aration)?",
        multipole=r"xi(?:ell|l)?(\d)[sr]?",
        units=("Mpc/h",),
    ),
    "bispectrum": Convention(
        ("k1", "k2", "k3", "B0", "B2", "B4"), stated_by=("triangles",), multipole=r"bk?(\d)"
    ),
    "angular_spectra": Convention(
        ("ell", "cl_a_a", "cl_a_b", "cl_b_b"), position="ell", stated_by=("first", "second")
    ),
}
BAO_ENTRIES = ("qpar", "qper", "qiso", "qap")
# The fiducial values that BAO entries are ratios to. Files add ``_fid`` to these names.
DISTANCES = ("dh_over_rd", "dm_over_rd", "dv_over_rd", "dh_over_dm")
POSITIONS = ("mean", "x", "centre")
MATRICES = ("covariance", "target", "window")


def _scales(endings: str) -> str:
    """Return the names, such as ``kmin`` and ``thetamin``, of each usual scale with each ending."""
    return " ".join(map("".join, product(("k", "s", "r", "rp", "theta", "nu"), endings.split())))


_ALIASES = {
    "x": "x k kh wavenumber ks kval kvals kbin kbins s r rp radius theta sep separation scale nu",
    "mean": "meanr " + _scales("avg eff mean effective"),
    "centre": "kc rnom " + _scales("mid cen cent center centre central centers centres"),
    "low": _scales("min lo low lower left"),
    "high": _scales("max hi high upper right"),
    "edges": "edges kedges binedges",
    "ell": "ell ells l multipole multipoles elleff leff ellavg ellmean",
    "segment": "segment segments seg label",
    "n_modes": "nmodes modes nk nmode nummodes",
    "data": "data datavector measurement observed",
    "value": "value values y p pk power pell pl poles spectrum",
    "mocks": "mocks sims simulations realizations realisations samples",
    "ids": "ids id mock mockid mockids realization realisation",
    "covariance": "covariance cov covmat c",
    "window": "window w wideangle m",
    "window_k": "windowk theoryx ktheory kin",
    "window_ells": "windowells theorysegment ellsin",
    "window_ells_out": "windowellsout ellsout",
    "shot_noise": "shotnoise sn pshot",
    "z": "z zeff redshift",
    "skip": "skip index idx unnamed0 bin i err errs error errors stderr uncertainty npairs "
    "seed seeds meanlogr ntri ntris ntriangles",
} | {name: name for name in ("target", "triangles", "first", "second")}
_ALIASES |= {name: f"{name.replace('_', '')}fid" for name in DISTANCES}
_ALIASES |= {k: f"{k} {k}eff {k}avg {k}mean" for k in ("k1", "k2", "k3")}
_MEANINGS = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
_WORDS = {"monopole": 0, "mono": 0, "quadrupole": 2, "quad": 2, "hexadecapole": 4, "hexa": 4}
_SPREAD = "err(?:or)?|sig(?:ma)?(?!nal)|std(?:dev)?|var(?:iance)?|unc"
_ERROR_OF = re.compile(rf"(?:{_SPREAD})(.*)|(.*?)(?<!delta)(?:{_SPREAD})|[de]((?:pk?|xi|y)\d?)")
# Names that may be a coordinate which we do not use, or data.
BOUND = re.compile(r"k[123].+|(ell|l|z)(min|max|lo|low|hi|high)")
BRACKETS = re.compile(r"\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)(?:\^?\{?-?\d\}?|³)?")

_MARKUP = re.compile(r"\\?(mathrm|rm)|[\s$\\{}^*()\[\],.·]")
_SPELLINGS = {
    "h/Mpc": ("h/mpc", "hmpc-1", "mpc-1h", "mpc/h-1", "1/mpc/h"),
    "Mpc/h": ("mpc/h", "h-1mpc", "mpch-1"),
    "(Mpc/h)³": ("mpc/h3", "mpc3/h3", "h-3mpc3", "mpc3h-3", "h-1mpc3", "h/mpc-3", "mpch-13"),
}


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
    sense = _MEANINGS.get(plain(name)) if name.strip("_- '") else "skip"
    return None if table and sense in (*MATRICES, "mocks") else sense


@lru_cache(maxsize=4096)
def multipole_of(name: str, statistic: str | None = None) -> int:
    """Return ℓ for a name such as ``2``, ``P2`` or ``quadrupole``, and -1 for any other."""
    if name.isdecimal():
        return int(name)
    conventions = [CONVENTIONS[statistic]] if statistic else CONVENTIONS.values()
    matches = (re.fullmatch(convention.multipole, plain(name)) for convention in conventions)
    return next((int(match[1]) for match in matches if match), _WORDS.get(plain(name), -1))


def is_known(name: str) -> bool:
    """Say whether a word is one that a header would use."""
    is_multipole = multipole_of(name) >= 0 and not name.isdecimal()
    return bool(plain(name) and meaning(name, True)) or is_multipole or plain(name) in BAO_ENTRIES


def is_error_bar(name: str, others: Collection[str]) -> bool | None:
    """Say whether a column holds the errors of one of the `others`, as ``sigma_P0`` does.

    None means that its name does not tell: ``sigma`` or ``weight`` may or may not be data.
    """
    if plain(name) in ("weight", "weights", "k1", "k2", "k3"):
        return None
    if (match := _ERROR_OF.fullmatch(plain(name))) is None:
        return False
    of = match[match.lastindex or 0]
    return any(of == plain(other) or of == str(multipole_of(other)) for other in others) or None


def is_unit(stated: str, expected: str) -> bool:
    """Say whether a stated unit is the expected one, in any usual spelling."""
    text = stated.lower().translate(str.maketrans("⁻−¹³", "--13"))
    # A remark may stand beside it.
    pieces = re.split(r"(?<!\\)[,;]|\bin ", text)
    return any(_MARKUP.sub("", piece) in _SPELLINGS[expected] for piece in pieces)
