// Whether a certificate or a salted hash that exists would still do for a call.
import { createDecipheriv, createPrivateKey, X509Certificate } from 'node:crypto';
import { listAt, textAt, type Value } from '../../../lib/yaml/value.ts';
import type { Certificate, StoredValue } from '../ledger/format.ts';
import { isDue } from '../ledger/slots.ts';
import type { Question } from './draws.ts';

/** Why a certificate cannot stay. */
export type Misfit = 'unreadable' | 'due' | 'names' | 'signer' | 'key';

/** Checking a hash of a higher cost would take longer than a render may. */
const MAX_BCRYPT_COST = 14;

/** What a call of `genCA`, `genSignedCert` or `genSelfSignedCert` asks for, with or without `WithKey`. */
export interface Request {
  isAuthority: boolean;
  commonName: string;
  addresses: string[];
  hosts: string[];
  signer?: string;
  key?: string;
}

export function requestOf({ madeBy, args }: Pick<Question, 'madeBy' | 'args'>): Request {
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

/** A CA covers no names, and a changed lifetime applies from the next renewal. */
export function misfitOf(
  value: Pick<StoredValue, 'content' | 'createdAt' | 'expiresAt'>,
  request: Request,
): Misfit | undefined {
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
export function isIssuedElsewhere(pem: string, { signer }: Request): boolean {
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
  return {
    createdAt: new Date(certificate.validFrom).toISOString(),
    expiresAt: new Date(certificate.validTo).toISOString(),
  };
}

/** The text that `htpasswd`, `bcrypt` or `encryptAES` hides. */
export function hiddenText({ args }: Pick<Question, 'args'>): string {
  return String(args.at(-1));
}

/** `token` as the call would have given it. */
export function hashAnswer({ madeBy, args }: Pick<Question, 'madeBy' | 'args'>, token: string): string {
  return madeBy === 'htpasswd' ? `${args[0]}:${token.slice(token.lastIndexOf(':') + 1)}` : token;
}

/** Whether `token` is a result that the call could have had. */
export async function matchesHash(call: Pick<Question, 'madeBy' | 'args'>, token: string): Promise<boolean> {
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
