// Decides what goes to the repo-server in a reference's place: the value if it is no secret, and else a stand-in.

import { mayHaveSecrets } from '../../../access/projects/policy.ts';
import { Failures, failuresOf, PurserError } from '../../../lib/errors/error.ts';
import type { Environment } from '../../../lib/process/run.ts';
import { utf8Text } from '../../../lib/yaml/text.ts';
import { formatPath, isMap, mapValues, type Path, type Value } from '../../../lib/yaml/value.ts';
import type { Pass } from '../../../render/pass.ts';
import { showReference } from '../../../render/read-fields.ts';
import type { Resolved } from '../../../render/resolver.ts';
import { asText } from '../../../syntax/references/content.ts';
import { fill, soleReference } from '../../../syntax/references/fill.ts';
import { holdsMarker } from '../../../syntax/references/markers.ts';
import { type FoundReference, foundIn, type Part, type StoredContent } from '../../../syntax/references/reference.ts';
import { scan } from '../../../syntax/references/scan.ts';
import type { StandIns } from '../stand-ins.ts';
import { escapeDollars, expandVariables } from './variables.ts';

export class Inputs {
  readonly failures = new Failures();
  /** Whether anything but one stand-in for each reference has been handed out. */
  carriesData = false;

  constructor(
    private readonly pass: Pass,
    readonly standIns: StandIns,
    private readonly variables: Environment,
    private readonly isLeftUnread: (reference: string) => boolean,
  ) {}

  /** Scans a field in which Argo CD expands variables. */
  scanExpanded(text: string): Part[] | undefined {
    return holdsMarker(text) ? scan(expandVariables(text, this.variables), { avp: {} }) : undefined;
  }

  /**
   * What to send for a field. A reference that stands alone keeps its type, and gives undefined if it is optional
   * and absent. Among other text, values are escaped from Argo CD's expansion of variables.
   */
  async fill(parts: readonly Part[], location: string[]): Promise<Value | undefined> {
    const found = foundIn(parts);
    const values = await Promise.all(found.map((each) => this.#valueFor(each)));
    const lookup = (each: FoundReference): Value | undefined => values[found.indexOf(each)];
    const sole = soleReference(parts);
    if (sole) return lookup(sole);
    const write = (part: Part): string =>
      typeof part === 'string' ? part : escapeDollars(asText(fill([part, ''], lookup) ?? ''));
    return this.failures.attempt(() => parts.map(write).join(''), ...location);
  }

  /** Whether a reference is known to name no secret without reading it. */
  isPublic({ reference }: FoundReference): boolean {
    if (reference instanceof PurserError) return false;
    const { resolver, context } = this.pass;
    return resolver.isPublic(reference) || (reference.isPublic === true && mayHaveSecrets(context.application));
  }

  /** Undefined for an optional reference that is absent. */
  async read({ reference }: FoundReference): Promise<Resolved | undefined> {
    if (reference instanceof PurserError) throw reference;
    const result = await this.pass.resolver.resolve(reference);
    if ('content' in result) return result;
    if (reference.isOptional) return undefined;
    throw result.absent;
  }

  /** `content` with a stand-in for each secret string in it, and for other text that could be taken for a reference. */
  disguise(found: FoundReference, { content, isSecret }: Resolved, path: Path = []): Value {
    const inner = (item: StoredContent, step: string | number): Value =>
      this.disguise(found, { content: item, isSecret }, [...path, step]);
    if (Array.isArray(content)) return content.map(inner);
    if (isMap(content) && Object.keys(content).some((key) => holdsMarker(key))) {
      throw new PurserError('value', 'a key in the stored document looks like a reference', 'Rename the key.');
    }
    if (isMap(content)) return mapValues<StoredContent, Value>(content, inner);
    if (content === null) return null;

    const leaf = Buffer.isBuffer(content) ? (utf8Text(content) ?? content) : (content as Value);
    // A stand-in would get past a test for emptiness, and the empty text would then be deployed.
    if (leaf === '') return leaf;
    const isText = typeof leaf === 'string';
    if (!isSecret && !Buffer.isBuffer(leaf) && !(isText && holdsMarker(leaf))) {
      if (isText) this.standIns.sentData.add(leaf);
      return leaf;
    }
    // A number that is a whole secret is a PIN or a password. In a document it is a setting that Jsonnet computes with.
    if (typeof leaf === 'boolean' || (!isText && !Buffer.isBuffer(leaf) && path.length > 0)) throw falsified(path);
    return this.standIns.issue({ found, path, value: { content: leaf, isSecret } });
  }

  async #valueFor(found: FoundReference): Promise<Value | undefined> {
    if (this.#isLeftToResponse(found)) return this.standIns.issue({ found, path: [] });
    try {
      const resolved = await this.read(found);
      const value = resolved && this.disguise(found, resolved);
      this.carriesData ||= typeof value !== 'string' || !this.standIns.find(value);
      return value;
    } catch (error) {
      const failures = failuresOf(error).map((failure) => failure.at(showReference(found)));
      return this.standIns.issue({ found, path: [], failures, isPublic: this.isPublic(found) });
    }
  }

  /** A generated value is always text, and must not be made for a reference that turns out to be a child's. */
  #isLeftToResponse(found: FoundReference): boolean {
    if (this.isLeftUnread(found.text) || this.pass.context.options.secretsAs === 'external-secret') return true;
    if (found.reference instanceof PurserError || this.isPublic(found)) return false;
    return !mayHaveSecrets(this.pass.context.application) || found.reference.store === 'generated';
  }
}

function falsified(path: Path): PurserError {
  return new PurserError(
    'value',
    'the secret holds a number or a boolean, and the stand-in that the gateway sends in its place is text',
    'Quote it, move it to a ConfigMap, or add ?public=true to the reference.',
    path.length > 0 ? [formatPath(path)] : [],
  );
}
