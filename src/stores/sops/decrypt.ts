import { createDecipheriv, createHash } from 'node:crypto';
import { armor, Decrypter } from 'age-encryption';
import { parseAllDocuments } from 'yaml';
import { PurserError } from '../../lib/errors/error.ts';
import { parseYaml } from '../../lib/yaml/parse.ts';
import { utf8Text } from '../../lib/yaml/text.ts';
import { listAt, textAt, type Value, valueAt } from '../../lib/yaml/value.ts';
import type { StoredContent } from '../../syntax/references/reference.ts';
import { isSopsDotenv, parseDotenv } from './dotenv.ts';

const ENCRYPTED = /^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]$/;
/** SOPS starts the hash with these bytes when `mac_only_encrypted` is set. */
const ONLY_ENCRYPTED_PREFIX = createHash('sha256').update('sops').digest();

/** The content of a SOPS file. Nothing is returned unless the MAC over all of it holds. */
export async function decryptSops(text: string, identities: string[]): Promise<StoredContent> {
  const { documents, metadata } = parseSopsFile(text);
  const key = await dataKey(metadata, identities);
  const onlyEncrypted = valueAt(metadata, 'mac_only_encrypted') === true;
  const mac = createHash('sha512').update(onlyEncrypted ? ONLY_ENCRYPTED_PREFIX : '');

  const open = (node: Tree, path: string): StoredContent => {
    if (node instanceof Map)
      return Object.fromEntries(
        [...node].map(([name, child]) => [name, open(child, `${path}${name}:`)]),
      ) as StoredContent;
    if (Array.isArray(node)) return node.filter((item) => !isComment(item)).map((item) => open(item, path)) as Value[];
    if (typeof node === 'string' && ENCRYPTED.test(node)) {
      const { plain, type } = decryptValue(node, key, path);
      mac.update(plain);
      return typed(plain, type);
    }
    if (onlyEncrypted && node !== '' && node !== null && mustBeEncrypted(path, metadata)) throw tampered();
    if (!onlyEncrypted && node !== null) mac.update(asGoWritesIt(node));
    return typeof node === 'bigint' ? integer(node) : node;
  };

  const [content = null] = documents.map((document) => open(document, ''));
  const expected = decryptValue(textAt(metadata, 'mac') ?? '', key, textAt(metadata, 'lastmodified') ?? '').plain;
  if (mac.digest('hex').toUpperCase() !== expected.toString()) throw tampered();
  return content;
}

async function dataKey(metadata: Value, identities: string[]): Promise<Buffer> {
  const groups = listAt(metadata, 'key_groups');
  if (groups.length > 1) {
    throw new PurserError('input', 'the SOPS file is split between key groups', 'Encrypt it to one group of age keys.');
  }
  const recipients = listAt(groups[0] ?? metadata, 'age');
  for (const recipient of recipients) {
    for (const identity of identities) {
      try {
        const decrypter = new Decrypter();
        decrypter.addIdentity(identity);
        return Buffer.from(await decrypter.decrypt(armor.decode(textAt(recipient, 'enc') ?? '')));
      } catch {
        // This copy of the data key is for another recipient.
      }
    }
  }
  const message =
    recipients.length > 0 ? 'the SOPS file is not encrypted to this age key' : 'the SOPS file has no age recipient';
  throw new PurserError('denied', message, "Add the key's recipient to .sops.yaml, and run: sops updatekeys FILE");
}

function decryptValue(text: string, key: Buffer, context: string): { plain: Buffer; type: string } {
  const [, data = '', iv = '', tag = '', type = ''] = ENCRYPTED.exec(text) ?? [];
  try {
    const cipher = createDecipheriv('aes-256-gcm', key, Buffer.from(iv, 'base64'), { authTagLength: 16 });
    cipher.setAAD(Buffer.from(context)).setAuthTag(Buffer.from(tag, 'base64'));
    return { plain: Buffer.concat([cipher.update(data, 'base64'), cipher.final()]), type };
  } catch {
    throw tampered();
  }
}

function typed(plain: Buffer, type: string): StoredContent {
  if (type === 'bool') return plain.toString().toLowerCase() === 'true';
  if (type === 'float') return Number(plain.toString().replace('Inf', 'Infinity'));
  if (type === 'int' && /^-?\d+$/.test(plain.toString())) return integer(BigInt(plain.toString()));
  return utf8Text(plain) ?? plain;
}

/** What SOPS hashes for a value that it left unencrypted. Go writes a float out in full. */
function asGoWritesIt(value: boolean | number | bigint | string | Buffer): string | Buffer {
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value !== 'number') return Buffer.isBuffer(value) ? value : String(value);
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : value > 0 ? '+Inf' : '-Inf';
  const [, sign, digits = '', exponent] = /^(-?)([\d.]+)e(.+)$/.exec(String(value)) ?? [];
  if (exponent === undefined) return Object.is(value, -0) ? '-0' : String(value);
  const [bare, shift] = [digits.replace('.', ''), Number(exponent)];
  return sign + (shift > 0 ? bare.padEnd(shift + 1, '0') : `0.${'0'.repeat(-shift - 1)}${bare}`);
}

function integer(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** SOPS writes a comment between list items as an item. */
function isComment(item: Tree): boolean {
  return typeof item === 'string' && ENCRYPTED.exec(item)?.[4] === 'comment';
}

/** When the MAC leaves out plain values, one that was slipped in shows only by being plain where it should not be. */
function mustBeEncrypted(path: string, metadata: Value): boolean {
  const names = path.split(':');
  const suffix = textAt(metadata, 'unencrypted_suffix');
  return suffix !== undefined && !names.some((name) => name.endsWith(suffix));
}

function tampered(): PurserError {
  return new PurserError(
    'input',
    'the SOPS file fails its integrity check (MAC)',
    'Restore it from Git, and change it only with sops.',
  );
}

// The MAC covers values in the order of the file, and a JavaScript object moves keys such as "443" to the front.
// So this reads with `yaml`, which can keep the order, and by YAML 1.2, as SOPS does.

type Tree = null | boolean | number | bigint | string | Buffer | Tree[] | Map<string, Tree>;

/** The documents of a YAML, JSON or dotenv file that SOPS wrote, and its metadata apart. */
function parseSopsFile(text: string): { documents: Tree[]; metadata: Value } {
  if (isSopsDotenv(text)) {
    const { variables, metadata } = parseDotenv(text);
    return { documents: [variables], metadata };
  }
  // This first reading also applies the limits on nesting and aliases.
  const metadata = valueAt(parseYaml(text)[0], 'sops');
  const parsed = parseAllDocuments(text, { intAsBigInt: true, logLevel: 'silent', uniqueKeys: false });
  if (!metadata || !textAt(metadata, 'mac') || parsed.some((document) => document.errors.length > 0)) {
    throw new PurserError(
      'input',
      'this is not a YAML, JSON or dotenv file encrypted by SOPS',
      'Encrypt it: sops encrypt --age RECIPIENT FILE',
    );
  }
  const documents = parsed.map((document): Tree => document.toJS({ mapAsMap: true, maxAliasCount: -1 }));
  for (const document of documents) if (document instanceof Map) document.delete('sops');
  return { documents, metadata };
}
