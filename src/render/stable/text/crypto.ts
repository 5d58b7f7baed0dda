// Certificates, keys and salted hashes. They have a syntax of their own, so they are found in any text without a
// comparison, and one that exists can be checked against the arguments of a call.
import { createDecipheriv, createPrivateKey, X509Certificate } from 'node:crypto';
import { decodeBase64Text } from '../../../lib/yaml/text.ts';
import { listAt, textAt, type Value } from '../../../lib/yaml/value.ts';
import type { Answer, LandingKind, PendingCall } from '../draws.ts';
import type { Certificate, StoredValue } from '../ledger/format.ts';
import { isDue } from '../ledger/slots.ts';
import type { Range } from './spans.ts';

export interface CryptoToken extends Range {
  kind: LandingKind;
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
export function tokensIn(text: string, withCiphertext = false): CryptoToken[] {
  const matches = (pattern: RegExp): (Range & { match: RegExpMatchArray })[] =>
    [...text.matchAll(pattern)].map((match) => ({ match, start: match.index, end: match.index + match[0].length }));
  const plain = (pattern: RegExp, kind: CryptoToken['kind']): CryptoToken[] =>
    matches(pattern).map(({ match, ...range }) => ({ ...range, kind, text: match[0] }));

  return [
    ...matches(PEM).map(({ match: [, label = '', body = ''], ...range }): CryptoToken => {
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
export function tokenKey({ kind, text }: Pick<CryptoToken, 'kind' | 'text'>): string {
  return kind === 'hash' ? text.slice(-BCRYPT_SALT_AND_HASH) : text;
}

/** The keys of the tokens by which a value is found. Of a chain, that is the first certificate. */
export function tokenKeysOf(value: Answer, madeBy: string): string[] {
  if (madeBy === 'encryptAES') return [String(value)];
  const texts = typeof value === 'string' ? [value] : [value.Cert, value.Key];
  return texts.flatMap((text) => tokensIn(text).slice(0, 1).map(tokenKey));
}

/** Why a certificate cannot stay. */
export type ReissueReason = 'unreadable' | 'due' | 'names' | 'signer' | 'key';

/** Checking a hash of a higher cost would take longer than a render may. */
const MAX_BCRYPT_COST = 14;

/** What a call of `genCA`, `genSignedCert` or `genSelfSignedCert` asks for, with or without `WithKey`. */
export interface CertificateRequest {
  isAuthority: boolean;
  commonName: string;
  addresses: string[];
  hosts: string[];
  signer?: string;
  key?: string;
}

export function requestOf({ madeBy, args }: Pick<PendingCall, 'madeBy' | 'args'>): CertificateRequest {
  const isAuthority = madeBy.startsWith('genCA');
  const names = (list: Value | undefined): string[] => (isAuthority ? [] : listAt(list).map(String));
  return {
    isAuthority,
    commonName: String(args[0]),
    addresses: names(args[1]),
    hosts: names(args[2]),
    signer: madeBy.startsWith('genSigned') ? textAt(args[4], 'Cert') : undefined,
    key: madeBy.endsWith('WithKey') ? String(args.at(-1)) : undefined,
  };
}

/**
 * Undefined if the certificate still does for `request`. A CA covers no names, and a changed lifetime applies from the
 * next renewal, so neither is a reason.
 */
export function reasonToReissue(
  value: Pick<StoredValue, 'content' | 'createdAt' | 'expiresAt'>,
  request: CertificateRequest,
): ReissueReason | undefined {
  const { Cert } = value.content as Certificate;
  const certificate = parse(Cert);
  if (!certificate || (request.isAuthority && !certificate.ca)) return 'unreadable';
  if (isDue(value)) return 'due';
  const listed = new Set(certificate.subjectAltName?.split(', '));
  const covers = (host: string): boolean =>
    listed.has(`DNS:${host}`) || attempt(() => certificate.checkHost(host)) !== undefined;
  const hasNames =
    (commonNameIn(certificate.subject) === request.commonName || covers(request.commonName)) &&
    request.hosts.every(covers) &&
    request.addresses.every((address) => attempt(() => certificate.checkIP(address)));
  if (!request.isAuthority && !hasNames) return 'names';
  if (request.signer !== undefined && !isSignedBy(Cert, request.signer)) return 'signer';
  return request.key !== undefined && !isKeyOf(Cert, request.key) ? 'key' : undefined;
}

/** Whether somebody other than the chart issued it, as cert-manager does for a Secret that the chart started. */
export function isIssuedElsewhere(pem: string, { signer }: CertificateRequest): boolean {
  const certificate = parse(pem);
  const issuer = signer === undefined ? certificate : parse(signer);
  return !certificate || commonNameIn(certificate.issuer) !== commonNameIn(issuer?.subject);
}

export function isSignedBy(pem: string, signer: string): boolean {
  const key = parse(signer)?.publicKey;
  return key !== undefined && parse(pem)?.verify(key) === true;
}

export function isKeyOf(pem: string, key: string): boolean {
  return attempt(() => parse(pem)?.checkPrivateKey(createPrivateKey(key))) === true;
}

export function validityOf(pem: string): { createdAt: string; expiresAt: string } | undefined {
  const certificate = parse(pem);
  if (!certificate) return undefined;
  const iso = (time: string): string => new Date(time).toISOString();
  return { createdAt: iso(certificate.validFrom), expiresAt: iso(certificate.validTo) };
}

/** The text that `htpasswd`, `bcrypt` or `encryptAES` hides. */
export function hiddenText({ args }: Pick<PendingCall, 'args'>): string {
  return String(args.at(-1));
}

/** `token` as the call would have given it. */
export function hashAnswer({ madeBy, args }: Pick<PendingCall, 'madeBy' | 'args'>, token: string): string {
  return madeBy === 'htpasswd' ? `${args[0]}:${token.slice(token.lastIndexOf(':') + 1)}` : token;
}

/** Whether `token` is a result that the call could have had. */
export async function matchesHash(call: Pick<PendingCall, 'madeBy' | 'args'>, token: string): Promise<boolean> {
  if (call.madeBy === 'encryptAES') return decrypt(String(call.args[0]), token) === hiddenText(call);
  const hash = token.slice(token.lastIndexOf(':') + 1);
  const cost = Number(/^\$2[aby]\$(\d\d)\$.{53}$/.exec(hash)?.[1]);
  return cost >= 4 && cost <= MAX_BCRYPT_COST && (await import('bcryptjs')).compare(hiddenText(call), hash);
}

/** Sprig pads the password with zeros to make the key, and puts the initialisation vector first. */
function decrypt(password: string, token: string): string | undefined {
  const [key, bytes] = [Buffer.alloc(32), Buffer.from(token, 'base64')];
  Buffer.from(password).copy(key);
  return attempt(() => {
    const decipher = createDecipheriv('aes-256-cbc', key, bytes.subarray(0, 16));
    return Buffer.concat([decipher.update(bytes.subarray(16)), decipher.final()]).toString();
  });
}

function parse(pem: string): X509Certificate | undefined {
  return attempt(() => new X509Certificate(pem));
}

function commonNameIn(name: string | undefined): string {
  return /^CN=(.*)$/m.exec(name ?? '')?.[1]?.replace(/\\(.)/g, '$1') ?? '';
}

/** Live data may be anything, and what cannot be read does not fit. */
function attempt<Result>(action: () => Result): Result | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}
