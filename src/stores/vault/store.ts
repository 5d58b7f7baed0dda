import type { ProjectSession } from '../../access/projects/session.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { isMap, listAt, mapAt, textAt, type Value, valueAt } from '../../lib/yaml/value.ts';
import { invalidReference, type SecretAddress } from '../../syntax/references/reference.ts';
import type { Absent, Reader, Store, StoredSecret } from '../store.ts';
import { VaultApi } from './api.ts';
import { Mounts } from './mounts.ts';
import { normalizePath } from './path.ts';
import { VaultSession } from './session.ts';
import type { VaultSettings } from './settings.ts';

const KV_TYPE = /^(kv|generic)$/;
/** Vault rotates these by itself, and a read only shows the current one. */
const STATIC_ROLE = /\/static-creds?\/[^/]+$/;

/** Vault and OpenBao: KV 1 and 2, and any other path that can be read. */
export class VaultStore implements Store {
  readonly #session: VaultSession;
  readonly #mounts: Mounts;
  /** The mounts whose metadata the policy keeps closed. Asking again would fill the audit log with denials. */
  readonly #closed = new Set<string>();

  constructor(settings: VaultSettings, session: ProjectSession) {
    this.#session = new VaultSession(new VaultApi(settings, session.signal), session);
    this.#mounts = new Mounts(this.#session);
  }

  async read(
    { syntax, path: written, version, parameters }: SecretAddress,
    reader: Reader,
  ): Promise<StoredSecret | Absent> {
    const normalized = normalizePath(written);
    refuseOwnSecrets(normalized);
    // AVP's paths are API paths. A vals path leaves out KV 2's `data/`, so the mount must be asked for.
    const { path, kvVersion } =
      syntax === 'avp'
        ? { path: normalized, kvVersion: parameters.kvVersion }
        : await reader.cached(['mount', normalized], () => this.#mounts.locate(normalized), 'layout');
    reader.checkPath?.(path);
    if (kvVersion !== undefined && kvVersion !== '1' && kvVersion !== '2') {
      throw invalidReference(
        'the KV version is neither 1 nor 2',
        'Correct AVP_KV_VERSION or the annotation avp.kubernetes.io/kv-version.',
      );
    }
    if (syntax === 'vals' && version !== undefined && (kvVersion !== '2' || !/^\d+$/.test(version))) {
      throw invalidReference(
        'a version must be a number, and needs a KV 2 mount',
        'Correct or remove the parameter version.',
      );
    }

    const pinned = kvVersion === '1' ? undefined : version;
    const hint = spellingHint(syntax, path, kvVersion);
    const fetched = await reader.cached(['secret', path, pinned], () => this.#fetch(path, pinned, hint));
    if ('absent' in fetched) return fetched;

    const data = mapAt(fetched.answer, 'data');
    const isVersioned = isMap(valueAt(data, 'data')) && typeof valueAt(data, 'metadata', 'version') === 'number';
    if (kvVersion === '2' && !isVersioned) {
      throw invalidReference(`${path} is not a KV 2 secret`, 'Set the annotation avp.kubernetes.io/kv-version to "1".');
    }
    const content = isVersioned && kvVersion !== '1' ? mapAt(data, 'data') : data;
    if (isVersioned) return { content, isSecret: true, ...(Number(pinned) > 0 && { nature: 'pinned' }) };
    return { content, isSecret: true, ...(isIssued(path, fetched.answer) && { nature: 'issued' }) };
  }

  /** A secret's data, or Vault's own word that there is none. Any other answer throws, and so is not kept. */
  async #fetch(
    path: string,
    version: string | undefined,
    hint: string,
  ): Promise<{ answer: Value | undefined } | Absent> {
    const { status, json } = await this.#session.get(path, version, path, hint);
    if (status === 404) return absent(path, version, json);
    if (isMap(valueAt(json, 'data'))) return { answer: json };
    throw new PurserError(
      'unavailable',
      `the answer for ${path} holds no data`,
      "Check Vault's address, and the path.",
    );
  }

  async issuesCredentials(address: SecretAddress): Promise<boolean> {
    const path = normalizePath(address.path);
    return !KV_TYPE.test((await this.#mounts.mountOf(path)).type) && !STATIC_ROLE.test(path);
  }

  async versionOf(address: SecretAddress): Promise<string | undefined> {
    const path = normalizePath(address.path);
    const mount = await this.#mounts.mountOf(path);
    if (mount.kvVersion !== '2' || address.version !== undefined || this.#closed.has(mount.path)) return undefined;
    const below = path.slice(mount.path.length);
    const name = address.syntax === 'vals' ? below : below.replace(/^data\//, '');
    try {
      const { json } = await this.#session.get(`${mount.path}metadata/${name}`);
      const number = String(valueAt(json, 'data', 'current_version'));
      const current = valueAt(json, 'data', 'versions', number);
      // With delete_version_after, the time of deletion is set in advance, and passes without a write.
      const isDeleted = Date.parse(textAt(current, 'deletion_time') ?? '') <= Date.now();
      return current === undefined ? undefined : JSON.stringify([number, current, isDeleted]);
    } catch (error) {
      if (!(error instanceof PurserError) || error.code !== 'denied') throw error;
      this.#closed.add(mount.path);
      return undefined;
    }
  }
}

/** Older servers do not name the mount's type. There, only KV 1 gives a duration without a lease. */
function isIssued(path: string, answer: Value | undefined): boolean {
  if (textAt(answer, 'lease_id')) return true;
  const type = textAt(answer, 'mount_type');
  return !STATIC_ROLE.test(path) && (type ? !KV_TYPE.test(type) : !valueAt(answer, 'lease_duration'));
}

/** Under a narrow policy, a path in the other syntax's spelling is denied before Vault can say that it is wrong. */
function spellingHint(syntax: SecretAddress['syntax'], path: string, kvVersion: string | undefined): string {
  if (syntax === 'vals') return path.includes('/data/data/') ? 'In ref+vault://, leave out /data/. ' : '';
  const lacksData = syntax === 'avp' && kvVersion !== '1' && !/\/(meta)?data\//.test(path);
  return lacksData ? 'On a KV 2 mount, write /data/ after the mount. ' : '';
}

function absent(path: string, version: string | undefined, answer: Value | undefined): Absent {
  // A mistake in the path must not pass for absence, or `default=` would hide it.
  if (listAt(answer, 'warnings').some((warning) => String(warning).includes('versioned K/V'))) {
    throw invalidReference(`${path} is on a KV 2 mount`, 'Write /data/ after the mount, as in kv/data/shop.');
  }
  if (!Array.isArray(valueAt(answer, 'errors')) && !valueAt(answer, 'data') && !valueAt(answer, 'warnings')) {
    throw new PurserError(
      'unavailable',
      `the answer for ${path} is a 404 that is not Vault's`,
      "Check Vault's address, and the proxy before it.",
    );
  }
  const isDeleted =
    textAt(answer, 'data', 'metadata', 'deletion_time') || valueAt(answer, 'data', 'metadata', 'destroyed');
  const what = version ? `version ${version} of ${path}` : path;
  const next = path.includes('/data/data/')
    ? 'In ref+vault://, leave out /data/.'
    : 'Write it there, or correct the reference.';
  return {
    absent: new PurserError('absent', isDeleted ? `${what} has been deleted` : `Vault has no secret at ${what}`, next),
  };
}

/** Every token may look itself up, and the answer holds the token. */
function refuseOwnSecrets(path: string): void {
  if (/(^|\/)auth\/token\/lookup(-self)?$/.test(path)) {
    throw new PurserError('policy', "a token lookup would reveal Purser's own login", 'Refer to a secrets engine.');
  }
}
