import { formatYaml } from '../../lib/yaml/format.ts';
import type { Path, Value } from '../../lib/yaml/value.ts';
import type { Document, YamlNode } from '../repository/yaml-node.ts';
import { CATALOG, type FindingId, type Severity } from './catalog.ts';

/** One fault. No part of it ever holds a credential. */
export interface Finding {
  id: FindingId;
  severity: Severity;
  /** The file; for a fault in a cluster, the object. */
  file: string;
  line?: number;
  /** What has the fault, such as `Application/shop`. */
  subject?: string;
  message: string;
  /** The fields and objects that are affected, one to a line. */
  details?: string[];
  why: string;
  fix: Fix;
  /** Where comments and annotations that silence it are looked for. Not reported. */
  origin?: { node?: YamlNode; annotations?: YamlNode[] };
}

export interface Fix {
  /** What to do, in a sentence or two. */
  text: string;
  /** The corrected YAML. With `path`, it is the key or the list item there, and replaces it. */
  yaml?: string;
  path?: Path;
  /** What is to be taken out. */
  remove?: Path[];
  /** What the paths start from, which may be the YAML inside a string. Not reported. */
  document?: Document;
}

export interface Details {
  message: string;
  details?: string[];
  fix: Fix;
  /** Where the catalog's is too much or too little for this case. */
  severity?: Severity;
  /** Where the fault is inside a string of several lines. */
  line?: number;
}

/** What a finding is about, such as a `DeclaredApplication`. Its annotations can silence the finding. */
export interface FindingSubject {
  kind?: string;
  name: string;
  annotations?: YamlNode[];
}

/** A finding at a place in a file, or, given a string, at something that has no lines. */
export function finding(
  id: FindingId,
  where: YamlNode | string,
  subject: FindingSubject | undefined,
  details: Details,
): Finding {
  const node = typeof where === 'string' ? undefined : where;
  return {
    id,
    severity: details.severity ?? CATALOG[id].severity,
    file: typeof where === 'string' ? where : where.file,
    line: details.line ?? node?.line,
    subject: subject?.kind ? `${subject.kind}/${subject.name}` : subject?.name,
    message: details.message,
    details: details.details,
    why: CATALOG[id].why,
    fix: details.fix,
    origin: { node, annotations: subject?.annotations },
  };
}

/** A fix that puts `value` at `node`. */
export function replaceWith(text: string, node: YamlNode, value: Value): Fix {
  const { key, path, document } = node;
  return { text, path, document, yaml: formatYaml(typeof key === 'string' ? { [key]: value } : [value]) };
}

export function removal(text: string, ...nodes: YamlNode[]): Fix {
  return { text, remove: nodes.map(({ path }) => path), document: nodes[0]?.document };
}
