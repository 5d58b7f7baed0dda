// Certificates, keys and salted hashes have a syntax of their own, so they are found in any text without a comparison.
import { decodeBase64Text } from '../../../lib/yaml/text.ts';
import type { Answer, Kind } from './draws.ts';
import type { Range } from './spans.ts';

export interface Token extends Range {
  kind: Kind;
  /** For a PEM block, without the indentation, escapes or base64 that it was written with. */
  text: string;
}

const PEM = /-----BEGIN ((?:[A-Z]+ )?PRIVATE KEY|CERTIFICATE)-----([\w+/=\s\\]*)-----END \1-----(?:\n$)?/g;
/** `-----BEGIN` in base64. */
const ENCODED_PEM = /LS0tLS1CRUdJT[A-Za-z0-9+/]+={0,2}/g;
const BCRYPT = /\$2[abxy]\$\d\d\$[./A-Za-z0-9]{53}/g;
const CIPHERTEXT = /[A-Za-z0-9+/]{43,}={0,2}/g;
const BCRYPT_SALT_AND_HASH = 53;

/** False only if a document that is no Secret holds no token. */
export function mayHoldToken(text: string): boolean {
  return /-----BEGIN|LS0tLS1CRUdJT|TFMwdExTMUNSVWRKV|\$2[abxy]\$/.test(text);
}

/** In the order of the text. Any long base64 may be a result of `encryptAES`, so that is looked for only on request. */
export function tokensIn(text: string, withCiphertext = false): Token[] {
  const matches = (pattern: RegExp): (Range & { match: RegExpMatchArray })[] =>
    [...text.matchAll(pattern)].map((match) => ({ match, start: match.index, end: match.index + match[0].length }));
  const plain = (pattern: RegExp, kind: Token['kind']): Token[] =>
    matches(pattern).map(({ match, ...range }) => ({ ...range, kind, text: match[0] }));

  return [
    ...matches(PEM).map(({ match: [, label = '', body = ''], ...range }): Token => {
      const lines = body.replace(/\\+[nr]|\s/g, '').match(/.{1,64}/g) ?? [];
      const pem = [`-----BEGIN ${label}-----`, ...lines, `-----END ${label}-----\n`].join('\n');
      return { ...range, kind: label === 'CERTIFICATE' ? 'certificate' : 'key', text: pem };
    }),
    ...matches(ENCODED_PEM).flatMap(({ match, ...range }) =>
      tokensIn(decodeBase64Text(match[0]) ?? '').map((token) => ({ ...token, ...range })),
    ),
    ...plain(BCRYPT, 'hash'),
    ...(withCiphertext ? plain(CIPHERTEXT, 'cipher') : []),
  ].sort((a, b) => a.start - b.start);
}

/** Equal for a token and the value that it came from. Charts often turn the `$2a$` of a hash into `$2y$`. */
export function tokenKey({ kind, text }: Pick<Token, 'kind' | 'text'>): string {
  return kind === 'hash' ? text.slice(-BCRYPT_SALT_AND_HASH) : text;
}

/** The keys of the tokens by which a value is found. Of a chain, that is the first certificate. */
export function tokenKeysOf(value: Answer, madeBy: string): string[] {
  if (madeBy === 'encryptAES') return [String(value)];
  const texts = typeof value === 'string' ? [value] : [value.Cert, value.Key];
  return texts.flatMap((text) => tokensIn(text).slice(0, 1).map(tokenKey));
}
