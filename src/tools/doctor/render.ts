// The checks that render each Application from a checkout.
import { setTimeout as sleep } from 'node:timers/promises';
import { blocksOf, detectType, type SourceType } from '../../argocd/renderer.ts';
import type { PurserError } from '../../lib/errors/error.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { formatPath, mapAt, scalars, type ValueMap } from '../../lib/yaml/value.ts';
import { annotation, belongsToChild, isIgnored, isUnderIgnoredKey } from '../../syntax/manifests/exempt.ts';
import { describeObject } from '../../syntax/manifests/manifest.ts';
import { holdsMarker } from '../../syntax/references/markers.ts';
import { discoverersOf } from '../repository/avp.ts';
import type { Checkout } from '../repository/checkout.ts';
import { driftBetween } from '../repository/drift.ts';
import { type Rendering, renderSource } from '../repository/render.ts';
import { type DeclarativeSetup, type DeclaredApplication, isTemplated, sourcesToRender } from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { checkDrift } from './drift.ts';
import { type Finding, finding, replaceWith, subjectOf } from './finding.ts';
import { checkRulesAgainst, type RenderedApplication } from './ignore/rendered.ts';
import { inputsOf } from './inputs.ts';
import { isDiscoverable } from './plugins.ts';
import { resolveFix } from './sources.ts';
import type { RenderingTools } from './tools.ts';
import { notRendered } from './unrendered.ts';

/** Templates tell the time to the second, so two renders must be further apart than that. */
const PAUSE_MS = 1000;
/** Applications that share one pause. */
const BATCH = 16;

export interface Rendition {
  findings: Finding[];
  /** The Applications whose every source was rendered. */
  complete: Set<DeclaredApplication>;
}

interface First {
  source: YamlNode;
  /** What its folder holds. */
  type: SourceType;
  objects: ValueMap[];
  /** Only for a chart. */
  again?: () => Promise<Rendering>;
}

export async function examineRenders(
  setup: DeclarativeSetup,
  installation: RenderingTools,
  checkout: Checkout,
): Promise<Rendition> {
  const rendition: Rendition = { findings: [], complete: new Set() };
  for (let start = 0; start < setup.applications.length; start += BATCH) {
    const batch = new Map<DeclaredApplication, First[]>();
    for (const application of setup.applications.slice(start, start + BATCH)) {
      batch.set(application, await renderOnce(application, installation, checkout, rendition));
    }
    if ([...batch.values()].flat().some(({ again }) => again)) await sleep(PAUSE_MS);
    for (const [application, firsts] of batch) await compare(application, firsts, installation, rendition);
  }
  return rendition;
}

async function renderOnce(
  application: DeclaredApplication,
  installation: RenderingTools,
  checkout: Checkout,
  { findings, complete }: Rendition,
): Promise<First[]> {
  const { kind, name, namespace, spec } = application;
  const sources = sourcesToRender(application);
  if (kind === 'ApplicationSet' && isTemplated(formatJson(spec.parent.value ?? null))) {
    const next = 'Run the doctor on the Applications: argocd appset generate FILE -o yaml | purser doctor - --repo DIR';
    findings.push(notRendered(application, spec, { message: 'its generators fill in the template', next }));
    return [];
  }

  const ownName = kind === 'ApplicationSet' ? (spec.parent.text('metadata', 'name') ?? name) : name;
  const object = { metadata: { name: ownName, ...(namespace && { namespace }) }, spec: mapAt(spec.value) };
  const firsts: First[] = [];
  // A source with two tools has its finding already.
  for (const source of sources.filter((it) => blocksOf(it.value).length < 2)) {
    const render = () =>
      renderSource(object, mapAt(source.value), checkout, { as: 'native', definitions: installation.definitions });
    const first = await render();
    if ('notChecked' in first) {
      findings.push(notRendered(application, source, first.notChecked[0] as PurserError));
      continue;
    }
    const { directory } = await checkout.folderOf(mapAt(source.value), spec.value);
    const type = detectType(directory);
    const isChart = blocksOf(source.value).includes('helm') || type === 'helm';
    firsts.push({ source, type, objects: first.objects, again: isChart ? render : undefined });
  }
  if (sources.length > 0 && firsts.length === sources.length) complete.add(application);
  return firsts;
}

async function compare(
  application: DeclaredApplication,
  firsts: First[],
  installation: RenderingTools,
  { findings, complete }: Rendition,
): Promise<void> {
  const whole: RenderedApplication = { objects: firsts.flatMap(({ objects }) => objects), drift: [], heldStill: [] };
  for (const first of firsts) {
    const { source, objects, again } = first;
    findings.push(...checkOutput(application, first, installation));
    const second = await again?.();
    if (second && 'notChecked' in second) {
      findings.push(notRendered(application, source, second.notChecked[0] as PurserError));
      complete.delete(application);
    } else if (second) {
      const drift = driftBetween(objects, second.objects);
      whole.drift.push(...drift);
      if (installation.isStable(source)) whole.heldStill.push(...drift);
      else findings.push(...checkDrift(application, source, objects, drift));
    }
  }
  if (complete.has(application)) findings.push(...checkRulesAgainst(application, whole));
}

/** References in the repository's files, which the Application does not show. */
function checkOutput(
  application: DeclaredApplication,
  { source, type, objects }: First,
  installation: RenderingTools,
): Finding[] {
  const { hasGateway, resolvers, definitions } = installation;
  const isSeenAlready = () => inputsOf(source, []).some(({ text }) => holdsMarker(text));
  if (hasGateway || source.at('plugin').exists || installation.isStable(source) || isSeenAlready()) return [];
  const details = objects.flatMap(referencesIn);
  if (details.length === 0) return [];

  const [tool] = blocksOf(source.value);
  if (!tool && resolvers.some(isDiscoverable)) {
    const fitting = discoverersOf(type, definitions).map(({ name }) => name);
    const own = resolvers
      .filter(isDiscoverable)
      .map(({ name }) => name)
      .filter((name) => installation.isPurser(name));
    const names = [...new Set([...fitting, ...own])];
    const advice = names.length > 1 ? `Name the plugin: one of ${names.join(', ')}.` : 'Name the plugin.';
    const name = names.length === 1 ? (names[0] as string) : 'NAME-OF-THE-PLUGIN';
    return [
      finding('plugin-by-discovery', source, subjectOf(application), {
        message: 'the source has references, and relies on discovery to have them resolved',
        severity: 'error',
        details,
        fix: replaceWith(advice, source.at('plugin'), { name }),
      }),
    ];
  }
  return [
    finding('unresolved-reference', source, subjectOf(application), {
      message: `the source names no plugin, and ${hasGateway === false ? 'nothing' : 'only the gateway'} is sure to resolve the references in its output`,
      severity: hasGateway === false ? undefined : 'warning',
      details,
      fix: resolveFix(source),
    }),
  ];
}

function referencesIn(object: ValueMap): string[] {
  if (isIgnored(object) || annotation(object, 'avp.kubernetes.io/ignore') === 'true') return [];
  if (annotation(object, 'avp.kubernetes.io/path')) return [`${describeObject(object)} has avp.kubernetes.io/path`];
  return [...scalars(object)]
    .filter(
      ([path, value]) => holdsMarker(`${value}`) && !belongsToChild(object, path) && !isUnderIgnoredKey(object, path),
    )
    .map(([path]) => `${describeObject(object)} has one at ${formatPath(path)}`);
}
