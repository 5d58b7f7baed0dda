import type { KubernetesObject } from '../../../access/kubernetes/objects.ts';
import { failuresOf } from '../../../lib/errors/error.ts';
import { YamlText } from '../../repository/yaml-node.ts';
import type { FindingId } from '../catalog.ts';
import { type Details, type Finding, finding } from '../finding.ts';

/** An object, whose annotations can silence a finding about it, or the location of one that cannot be seen. */
export type ObjectOrLocation = KubernetesObject | string;

/** What stands for the file in a finding about an object: `Secret/shop/db`. */
export function locationOf({ kind, metadata }: KubernetesObject): string {
  return [kind, metadata?.namespace, metadata?.name].filter(Boolean).join('/');
}

/** The first few of `names`, for a message. */
export function firstFew(names: Iterable<string>): string {
  const all = [...new Set(names)];
  return all.length > 4 ? `${all.slice(0, 3).join(', ')} and ${all.length - 3} more` : all.join(', ');
}

/** Gathers what was found, and what could not be looked at. */
export class LiveFindings {
  readonly #findings = new Map<string, Finding>();

  /** `clusterAddress` is the location of what belongs to no object. */
  constructor(readonly clusterAddress: string) {}

  get all(): Finding[] {
    return [...this.#findings.values()];
  }

  /** Several applications may lead to the same finding, which is kept once. */
  add(found: Finding): void {
    this.#findings.set(JSON.stringify([found.id, found.file, found.line, found.message]), found);
  }

  report(id: FindingId, about: ObjectOrLocation, details: Details): void {
    if (typeof about === 'string') {
      this.add(finding(id, about, undefined, details));
      return;
    }
    const annotations = new YamlText('', JSON.stringify(about.metadata?.annotations ?? {})).documents;
    this.add({ ...finding(id, locationOf(about), undefined, details), origin: { annotations } });
  }

  notChecked(what: string, reason: string, next: string, about: ObjectOrLocation = this.clusterAddress): void {
    this.report('not-checked', about, { message: `did not check ${what}: ${reason}`, fix: { text: next } });
  }

  /** What `look` returns. If it is refused, `what` is noted as not checked. An outage, or `fatal`, ends the run. */
  async attempt<Result>(what: string, look: () => Promise<Result>, fatal?: 'absent'): Promise<Result | undefined> {
    try {
      return await look();
    } catch (error) {
      for (const { code, message, next } of failuresOf(error)) {
        if (code === 'unavailable' || code === fatal) throw error;
        this.notChecked(what, message, code === 'denied' ? 'Run this as someone who has that right.' : next);
      }
      return undefined;
    }
  }
}
