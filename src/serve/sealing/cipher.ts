// Authenticated encryption of one value, for one place.

import { createCipheriv, createDecipheriv, createHmac, hkdfSync } from 'node:crypto';
import { SEALED } from '../../syntax/manifests/secret.ts';

const FORMAT = '1';
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;
/** Text is padded to a multiple of this, which hides the length of a password. */
const BLOCK_BYTES = 64;

/** Where a value belongs. It opens nowhere else. */
export interface Place {
  project: string;
  application: string;
  namespace: string;
  secret: string;
  key: string;
}

/** Writes and reads `purser-sealed:FORMAT:KEY-ID:BASE64URL`, where the last part is nonce, ciphertext and tag. */
export class SealingKey {
  /** Public, and different for every key. */
  readonly id: string;
  readonly #prefix: string;
  readonly #cipherKey: Buffer;
  readonly #nonceKey: Buffer;

  constructor(material: Buffer) {
    const derive = (use: string, bytes: number): Buffer =>
      Buffer.from(hkdfSync('sha256', material, '', `purser sealing ${use}`, bytes));
    this.id = derive('id', 6).toString('hex');
    this.#prefix = `${SEALED}${FORMAT}:${this.id}:`;
    this.#cipherKey = derive('cipher', 32);
    this.#nonceKey = derive('nonce', 32);
  }

  /** The nonce follows from the place and the text, so that the same render prints the same bytes. */
  seal(json: string, place: Place): string {
    const text = Buffer.alloc(Math.ceil(Buffer.byteLength(json) / BLOCK_BYTES) * BLOCK_BYTES, ' ');
    text.write(json);
    const binding = bindingOf(place);
    const nonce = createHmac('sha256', this.#nonceKey).update(binding).update(text).digest().subarray(0, NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#cipherKey, nonce).setAAD(binding);
    const body = Buffer.concat([nonce, cipher.update(text), cipher.final(), cipher.getAuthTag()]);
    return this.#prefix + body.toString('base64url');
  }

  /** Undefined if `sealed` was altered, or was made for another place or with another key. */
  open(sealed: string, place: Place): string | undefined {
    if (!sealed.startsWith(this.#prefix)) return undefined;
    const body = Buffer.from(sealed.slice(this.#prefix.length), 'base64url');
    if (body.length < NONCE_BYTES + TAG_BYTES) return undefined;
    const decipher = createDecipheriv(CIPHER, this.#cipherKey, body.subarray(0, NONCE_BYTES))
      .setAAD(bindingOf(place))
      .setAuthTag(body.subarray(-TAG_BYTES));
    try {
      const text = Buffer.concat([decipher.update(body.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
      return text.toString().trimEnd();
    } catch {
      return undefined;
    }
  }
}

function bindingOf({ project, application, namespace, secret, key }: Place): Buffer {
  return Buffer.from(JSON.stringify([FORMAT, project, application, namespace, secret, key]));
}
