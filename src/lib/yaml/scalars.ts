// How kubectl and Helm type an unquoted scalar. Their rules are neither YAML 1.1 nor YAML 1.2.

const WORDS = new Map<string, boolean | number | null>([
  ...spellings('y Y yes Yes YES true True TRUE on On ON', true),
  ...spellings('n N no No NO false False FALSE off Off OFF', false),
  ...spellings('~ null Null NULL', null),
  ...spellings('.inf .Inf .INF +.inf +.Inf +.INF', Number.POSITIVE_INFINITY),
  ...spellings('-.inf -.Inf -.INF', Number.NEGATIVE_INFINITY),
  ...spellings('.nan .NaN .NAN', Number.NaN),
  ['', null],
]);
const INTEGER = /^([-+]?)(0[xX][\da-fA-F]+|0[oO][0-7]+|0[bB][01]+|0[0-7]*|[1-9]\d*)$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)([eE][-+]?\d+)?$/;
const FLOAT_FROM_DOT = /^\.\d+(_\d+){0,999}([eE][-+]?\d+(_\d+){0,999})?$/;

function spellings<T>(words: string, meaning: T): [string, T][] {
  return words.split(' ').map((word) => [word, meaning]);
}

export function typePlainScalar(text: string): string | number | bigint | boolean | null {
  const word = WORDS.get(text);
  if (word !== undefined) return word;
  if (!/^[-+\d]/.test(text) && !FLOAT_FROM_DOT.test(text)) return text;

  const digits = text.replaceAll('_', '');
  const integer = parseInteger(digits);
  if (integer !== undefined) return integer;
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

function parseInteger(text: string): number | bigint | undefined {
  const [, sign, digits] = INTEGER.exec(text.replace(/^0b([-+])/, '$10b')) ?? [];
  if (digits === undefined || digits.length > 100) return undefined;
  const size = BigInt(digits.replace(/^0(?=[0-7])/, '0o'));
  const limit = sign === '' ? 2n ** 64n - 1n : sign === '+' ? 2n ** 63n - 1n : 2n ** 63n;
  if (size > limit) return undefined;
  const value = sign === '-' ? -size : size;
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
