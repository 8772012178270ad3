"""The lists that say what a script may name. Whatever is not listed as allowed is refused."""

from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType, TracebackType

EDITOR_MODULE = "pointsmith.script"

# The compiler adds these names. They are no identifiers, so a script can neither call nor replace them.
READ_GUARD, WRITE_GUARD, LINE_COUNTER, REAL_APP = "<read>", "<write>", "<line>", "<app>"
SPEC_GUARD = "<spec>"

GUARDED_ATTRIBUTES = frozenset(
    {"format", "format_map"}
    | {"now", "today", "utcnow", "fromtimestamp", "utcfromtimestamp", "astimezone", "timestamp"}
    | {"fromisoformat", "strptime", "strftime"}
)
"""Read through `guards.read`: templates can name attributes, and the rest use the job's clock, zone and time parser."""

_INTERPRETER_ATTRIBUTES = frozenset(
    name
    for kind in (AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType, TracebackType)
    for name in dir(kind)
    if name.startswith(("ag_", "co_", "cr_", "f_", "gi_", "tb_"))
) | {
    "fdel",
    "fget",
    "fset",  # A property's: it would write to any object, past the guard.
    "mro",
    "obj",  # An AttributeError's: any object of the host's on which a look-up failed.
}


def refusal_of(attribute: str) -> str | None:
    """Why a script may not name this attribute, if it may not."""
    if attribute.startswith("_"):
        return f"the attribute {attribute!r} is not allowed in scripts, as it starts with an underscore"
    if attribute in _INTERPRETER_ATTRIBUTES:
        return f"the attribute {attribute!r} is not allowed in scripts, as it reaches into the interpreter"
    return None


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


BUILTINS = _names("""
    abs all any ascii bin bool bytearray bytes callable chr complex dict divmod enumerate filter float format frozenset
    hex int isinstance iter len list map max min next oct ord pow print range repr reversed round set slice sorted str
    sum tuple type zip
    ArithmeticError AssertionError AttributeError Exception IndexError KeyError LookupError NameError
    NotImplementedError OverflowError RecursionError RuntimeError StopIteration TypeError UnicodeDecodeError
    UnicodeEncodeError UnicodeError ValueError ZeroDivisionError
""")

STANDARD_MODULES = {
    "base64": _names("""
        a85decode a85encode b16decode b16encode b32decode b32encode b32hexdecode b32hexencode b64decode b64encode
        b85decode b85encode standard_b64decode standard_b64encode urlsafe_b64decode urlsafe_b64encode
    """),
    "collections": _names("ChainMap Counter OrderedDict defaultdict deque namedtuple"),
    "datetime": _names("MAXYEAR MINYEAR UTC date datetime time timedelta timezone"),
    "decimal": _names("""
        Clamped Context ConversionSyntax Decimal DecimalException DivisionByZero FloatOperation Inexact InvalidOperation
        Overflow ROUND_05UP ROUND_CEILING ROUND_DOWN ROUND_FLOOR ROUND_HALF_DOWN ROUND_HALF_EVEN ROUND_HALF_UP ROUND_UP
        Rounded Subnormal Underflow getcontext localcontext setcontext
    """),
    "hashlib": _names("""
        blake2b blake2s md5 new pbkdf2_hmac sha1 sha224 sha256 sha384 sha3_224 sha3_256 sha3_384 sha3_512 sha512
        shake_128 shake_256
    """),
    "itertools": _names("""
        accumulate chain combinations combinations_with_replacement compress count cycle dropwhile filterfalse groupby
        islice pairwise permutations product repeat starmap takewhile tee zip_longest
    """),
    "json": _names("JSONDecodeError dumps loads"),
    "math": _names("""
        acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist e erf erfc exp exp2 expm1
        fabs factorial floor fmod frexp fsum gamma gcd hypot inf isclose isfinite isinf isnan isqrt lcm ldexp lgamma
        log log10 log1p log2 modf nan nextafter perm pi pow prod radians remainder sin sinh sqrt tan tanh tau trunc ulp
    """),
    "re": _names("""
        A ASCII DOTALL I IGNORECASE M MULTILINE Match Pattern S U UNICODE VERBOSE X compile error escape findall
        finditer fullmatch match search split sub subn
    """),
    "statistics": _names("""
        StatisticsError correlation covariance fmean geometric_mean harmonic_mean linear_regression mean median
        median_grouped median_high median_low mode multimode pstdev pvariance quantiles stdev variance
    """),
    "struct": _names("Struct calcsize error iter_unpack pack pack_into unpack unpack_from"),
    "zlib": _names("""
        DEFLATED MAX_WBITS Z_BEST_COMPRESSION Z_BEST_SPEED Z_DEFAULT_COMPRESSION Z_FINISH Z_FULL_FLUSH Z_NO_COMPRESSION
        Z_SYNC_FLUSH adler32 compress compressobj crc32 decompress decompressobj error
    """),
}
