// A finding is silenced by a flag, by an annotation on its Application, or by a comment on or above its line or the
// line of any key that holds it.

import { suggestNearest } from '../../lib/errors/error.ts';
import type { DeclarativeSetup } from '../repository/setup.ts';
import type { YamlNode, YamlText } from '../repository/yaml-node.ts';
import { FINDING_IDS, isFindingId } from './catalog.ts';
import { type Finding, finding, subjectOf } from './finding.ts';

const MARK = 'purser/doctor-ignore';
const COMMENT = new RegExp(String.raw`(?:^|\s)#\s*${MARK}:\s*([\w-]+(?:\s*,\s*[\w-]+)*)`);
const NO_CONTENT = /^\s*(#|$)|^---\s*(#|$)/;

export function splitIds(list: string): string[] {
  return list.split(/[\s,]+/).filter(Boolean);
}

export function hintForId(id: string): string {
  return `${suggestNearest(id, FINDING_IDS)}docs/doctor.md lists the ids.`;
}

export class Silencer {
  /** For each file that has such comments, the ids that each line is silenced for. */
  readonly #comments = new Map<string, Map<number, string[]>>();
  /** The ids in comments and annotations that name no finding. */
  readonly mistakes: Finding[] = [];

  constructor(
    setup: DeclarativeSetup,
    private readonly everywhere: readonly string[],
  ) {
    for (const file of setup.files) if (file.text.includes(MARK)) this.#readComments(file);
    for (const application of setup.applications) {
      for (const place of application.annotations.map((map) => map.at(MARK))) {
        for (const id of idsAt(place).filter((id) => !isFindingId(id))) {
          this.mistakes.push(finding('unknown-id', place, subjectOf(application), unknown(id)));
        }
      }
    }
  }

  silences({ id, file, line, origin }: Finding): boolean {
    if (this.everywhere.includes(id)) return true;
    if (origin?.annotations?.some((map) => idsAt(map.at(MARK)).includes(id))) return true;
    const comments = this.#comments.get(file);
    return !!comments && [line ?? 0, ...(origin?.place?.lines ?? [])].some((at) => comments.get(at)?.includes(id));
  }

  #readComments({ file, text }: YamlText): void {
    const byLine = new Map<number, string[]>();
    let pending: string[] = [];
    for (const [index, content] of text.split('\n').entries()) {
      const ids = splitIds(COMMENT.exec(content)?.[1] ?? '');
      for (const id of ids.filter((id) => !isFindingId(id))) {
        this.mistakes.push(finding('unknown-id', file, undefined, { ...unknown(id), line: index + 1 }));
      }
      pending.push(...ids);
      if (NO_CONTENT.test(content) || pending.length === 0) continue;
      byLine.set(index + 1, pending);
      pending = [];
    }
    this.#comments.set(file, byLine);
  }
}

function idsAt(annotation: YamlNode): string[] {
  return splitIds(annotation.text() ?? '');
}

function unknown(id: string) {
  return { message: `no finding has the id "${id}"`, fix: { text: hintForId(id) } };
}
