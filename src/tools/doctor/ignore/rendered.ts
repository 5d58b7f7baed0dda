// Faults of `ignoreDifferences` that take the rendered objects to see.

import { closest, distance } from 'fastest-levenshtein';
import { mapAt, textAt, type ValueMap } from '../../../lib/yaml/value.ts';
import { describeObject } from '../../../syntax/manifests/manifest.ts';
import { holdsMarker } from '../../../syntax/references/markers.ts';
import { comparable, type Drift } from '../../repository/drift.ts';
import {
  ANY,
  deployedNamespace,
  driftHiddenBy,
  groupOf,
  type IgnoredField,
  type IgnoreRule,
  isAmong,
  type Pattern,
  pathsMatching,
  scalarsMatching,
  selects,
} from '../../repository/ignore-differences.ts';
import { type Finding, finding, removal, replaceWith } from '../finding.ts';
import { formatPattern } from './paths.ts';
import { hidesChanges, isBroad, isSound, mistakeOf, nodeToRemove } from './written.ts';

export interface RenderedApplication {
  objects: ValueMap[];
  drift: Drift[];
  /** The part of `drift` that comes from sources which Purser renders, and so never reaches Argo CD. */
  heldStill: Drift[];
}

/** What the API server and common controllers add to a live object. */
const ADDED_LATER =
  /^\/(status|metadata|secrets|imagePullSecrets|rules)\b|\/(replicas|caBundle|clusterIPs?|nodePort|volumeClaimTemplates|volumeName|resources|namespaceSelector|conversion|preserveUnknownFields|annotations|labels)\b/;
const FURTHEST_TYPO = 2;

export function* checkRenderedRule(rule: IgnoreRule, rendered: RenderedApplication): Generator<Finding> {
  if (!isSound(rule)) return;
  const objects = rendered.objects.filter((object) => selects(rule, object));
  if (objects.length === 0) return yield selectsNothing(rule, rendered.objects);
  for (const field of rule.fields.filter((field) => field.pattern && !mistakeOf(field))) {
    const isFound = objects.some((object) => pathsMatching(object, field.pattern as Pattern).length > 0);
    const found = isFound ? whatIsHidden(field, objects, rendered) : missingPath(field, objects);
    if (found) yield found;
  }
}

function selectsNothing(rule: IgnoreRule, all: ValueMap[]): Finding {
  const { application } = rule;
  const except = (change: Partial<IgnoreRule>) => all.filter((object) => selects({ ...rule, ...change }, object));
  const correct = (id: Finding['id'], key: keyof IgnoreRule & string, value: string, message: string): Finding =>
    finding(id, rule.node.at(key), application, {
      message,
      fix: replaceWith(`Correct the ${key}.`, rule.node.at(key), value),
    });

  const [elsewhere] = except({ namespace: '' });
  if (elsewhere) {
    const message = `${describeObject(elsewhere)} is not in ${rule.namespace}`;
    return correct('ignore-wrong-name', 'namespace', deployedNamespace(elsewhere, application), message);
  }
  const ofKind = except({ name: '', namespace: '' });
  if (ofKind.length > 0) {
    // Of several, the one that has the ignored fields is the one that was meant.
    const fitting = ofKind.filter((it) => rule.fields.some(({ pattern }) => pattern && pathsMatching(it, pattern)[0]));
    const names = (fitting.length > 0 ? fitting : ofKind).map((object) => textAt(object, 'metadata', 'name') ?? '');
    return correct('ignore-wrong-name', 'name', closest(rule.name, names), `no ${rule.kind} is called ${rule.name}`);
  }
  const [ofOtherGroup] = except({ group: '*', name: '', namespace: '' });
  if (ofOtherGroup) {
    const group = groupOf(ofOtherGroup);
    return correct('ignore-wrong-group', 'group', group, `${rule.kind} is in the group ${group || '""'}`);
  }
  const kinds = except({ kind: '*', name: '', namespace: '' }).map((object) => String(object.kind));
  const kind = kinds.find((each) => distance(each.toLowerCase(), rule.kind.toLowerCase()) <= FURTHEST_TYPO);
  if (kind) return correct('ignore-wrong-kind', 'kind', kind, `the application has no ${rule.kind}`);
  return finding('ignore-matches-nothing', rule.node, application, {
    message: `the application has no ${rule.kind}`,
    fix: removal('Remove the rule.', rule.node),
  });
}

function missingPath(field: IgnoredField, objects: ValueMap[]): Finding | undefined {
  const pattern = field.pattern as Pattern;
  const message = `${field.text} is in no ${field.rule.kind} that the rule selects`;
  const meant = objects.map((object) => nearPath(object, pattern)).find(Boolean);
  if (meant) {
    const fix = replaceWith('Correct the path.', field.node, formatPattern(meant, field.isPointer));
    return finding('ignore-bad-path', field.node, field.rule.application, { message, fix });
  }
  const path = pattern.map((step) => `/${String(step)}`).join('');
  const isData = pattern[0] === 'data';
  const isFilledLater = isData && objects.some((object) => Object.keys(mapAt(comparable(object), 'data')).length === 0);
  const isChartsOwn = isData || path.includes('/checksum/');
  if (isFilledLater || (!isChartsOwn && ADDED_LATER.test(path))) return undefined;
  return finding('ignore-matches-nothing', field.node, field.rule.application, {
    message,
    severity: isChartsOwn ? undefined : 'note',
    fix: removal('Remove it, unless something in the cluster adds that field.', nodeToRemove(field)),
  });
}

/** A path that `object` has, and that `pattern` misses by a typo, by a key cut in two, or by the pod template. */
function nearPath(object: ValueMap, pattern: Pattern): Pattern | undefined {
  const exists = (candidate: Pattern): boolean => pathsMatching(object, candidate).length > 0;
  const depth = pattern.findIndex((_, at) => !exists(pattern.slice(0, at + 1)));
  const [head, [step, ...tail]] = [pattern.slice(0, depth), pattern.slice(depth)];
  if (typeof step !== 'string') return undefined;
  const keys = pathsMatching(object, [...head, ANY]).map((path) => path.at(-1) as string);
  const bare = (text: string): string => text.toLowerCase().replace(/[^a-z\d]/g, '');
  const whole = bare([step, ...tail].map(String).join(''));
  const isTypo = (key: string): boolean => step.length > 5 && distance(bare(key), bare(step)) < FURTHEST_TYPO;
  return [
    ...keys.filter((key) => bare(key) === whole).map((key) => [...head, key]),
    ...keys.filter(isTypo).map((key) => [...head, key, ...tail]),
    // An object's own labels and annotations are often added later, but never a checksum.
    ...(pattern[0] !== 'metadata' || String(pattern.at(-1)).startsWith('checksum')
      ? [
          ['spec', 'template', ...pattern],
          ['spec', 'template', ...pattern.slice(1)],
        ]
      : []),
  ].find(exists);
}

function whatIsHidden(
  field: IgnoredField,
  objects: ValueMap[],
  { drift, heldStill }: RenderedApplication,
): Finding | undefined {
  const hidden = driftHiddenBy(field, drift);
  const isHeld = hidden.length > 0 && hidden.every((each) => heldStill.includes(each));
  const steady = objects.flatMap((object) =>
    scalarsMatching(object, field.pattern as Pattern).filter(
      ([path, value]) => value && !isAmong(hidden, { object, path }),
    ),
  );

  if (!isHeld && steady.length > 0 && isBroad(field)) {
    const narrower = new Set(hidden.map(({ path }) => formatPattern(path.map(String), field.isPointer)));
    return hidesChanges(field, `everything under ${field.text}, also what Git decides`, [...narrower]);
  }
  if (!isHeld && steady.some(([, value]) => holdsMarker(String(value)))) {
    return hidesChanges(field, `${field.text}, which comes from a store, so a new value is never synced`);
  }
  if (hidden.length === 0) return undefined;
  return finding('ignore-unnecessary', field.node, field.rule.application, {
    message: `${field.text} drifts under plain Helm, ${isHeld ? 'but not' : 'and would not'} with Purser's stable rendering`,
    severity: isHeld ? undefined : 'note',
    fix: removal(
      isHeld ? 'Remove it.' : 'Make the source stable, and remove it: purser migrate does both.',
      nodeToRemove(field),
    ),
  });
}
