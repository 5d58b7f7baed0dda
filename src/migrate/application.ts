// Works out the edits for one Application, or refuses it whole.
import type { Place } from '../applications/place.ts';
import type { Checkout } from '../applications/render-checkout.ts';
import { planOf } from '../applications/render-plan.ts';
import { BLOCKS, buildVariablesOf, renderedSources } from '../applications/render-spec.ts';
import { type Application, isTemplated } from '../applications/setup.ts';
import { failuresOf } from '../errors/error.ts';
import { formatJson } from '../yaml/json.ts';
import { mapAt, type Value, type ValueMap, valueAt } from '../yaml/value.ts';
import type { Wishes } from './conversion.ts';
import { convertSource } from './convert.ts';
import { applyEdits, type Edit } from './edit.ts';
import { refusal } from './refusal.ts';
import { type Judgement, judgeRules, unjudged } from './rules.ts';
import type { Editor } from './text/editor.ts';
import { notChecked, verify } from './verify.ts';

export interface Context extends Wishes {
  checkout: Checkout | undefined;
  verifies: boolean;
  /** The `generate` commands of the plugins that are defined among the paths, by name. */
  scripts: ReadonlyMap<string, string>;
  hasGlobalRules: boolean;
}

export interface Migration {
  edits: Edit[];
  /** Lines for the report. */
  findings: string[];
  notes: string[];
}

const TEMPLATE = 'an ApplicationSet is rendered only once its generators have run';

export async function migrateApplication(
  application: Application,
  editor: Editor,
  context: Context,
): Promise<Migration> {
  const { spec } = application;
  const { checkout, scripts } = context;
  const isTemplate = application.kind === 'ApplicationSet';
  const old = asObject(application, spec.value);
  const migration: Migration = { edits: [], findings: [], notes: [] };
  const left = new Set<string>();

  for (const { path, source: written } of renderedSources(spec.value)) {
    const variables = buildVariablesOf(
      isTemplate ? asObject(templateOf(application), spec.value) : old,
      written,
      checkout?.settings.argocd?.namespace,
    );
    const folder =
      isTemplate && isTemplated(`${written.repoURL}${written.path}${written.chart}${written.targetRevision}`)
        ? undefined
        : await checkout?.folderOf(written, spec.value).catch((error) => void failuresOf(error));
    const outcome = convertSource(
      { ...context, source: spec.at(...path), folder, variables, isTemplate, editor },
      scripts,
    );
    if ('left' in outcome) {
      left.add(outcome.left);
      continue;
    }
    checkPlace(application);
    migration.edits.push(outcome.edit);
    migration.notes.push(...outcome.notes);

    const migrated = asObject(application, edited(spec, [outcome.edit]));
    const source = mapAt(migrated, 'spec', ...path);
    // Throws if a file in the folder puts another block beside the new one.
    if (folder) planOf(source, { folder, variables, plugin: context.plugin });
    if (!checkout || !context.verifies) continue;
    if (isTemplate) throw notChecked({ message: TEMPLATE, location: [] });
    const oldWay = { avpDiscovers: outcome.wasAvp, scripts };
    migration.findings.push(
      ...(await verify({ application: old, source: written }, { application: migrated, source }, checkout, oldWay)),
    );
  }

  const { edits, notes } = await rulesFor(application, migration.edits, context);
  migration.edits.push(...edits);
  if (migration.edits.length === 0)
    return { ...migration, findings: left.size > 0 ? [...left] : ['it has no source to render'] };
  checkPlace(application);
  return { ...migration, notes: [...migration.notes, ...notes] };
}

/** An Application that was moved earlier is judged too, so that its rules can go once a checkout is at hand. */
async function rulesFor(
  application: Application,
  edits: Edit[],
  { checkout, hasGlobalRules, plugin }: Context,
): Promise<Judgement> {
  const { spec } = application;
  const migrated = edited(spec, edits);
  const usesPurser = renderedSources(migrated).some(
    ({ source }) =>
      valueAt(source, 'plugin', 'name') === plugin ||
      formatJson(valueAt(source, 'helm', 'parameters') ?? null).includes('purser.stable'),
  );
  if (spec.items('ignoreDifferences').length === 0 || !usesPurser) return { edits: [], notes: [] };
  if (application.kind === 'ApplicationSet') return unjudged(TEMPLATE);
  return checkout
    ? judgeRules(spec, asObject(application, migrated), checkout, hasGlobalRules)
    : unjudged('that takes --repo');
}

function checkPlace({ kind, holder, spec }: Application): void {
  if (spec.document.yaml.host)
    throw refusal(
      'the Application stands inside a string',
      'Move those values into valuesObject or a file, and run again.',
    );
  if (kind !== 'ApplicationSet') return;
  const set = holder.at('spec').exists ? holder.at('spec') : holder;
  if (/\b(sources?|helm|plugin)\b/.test(set.text('templatePatch') ?? '') || overridesSource(set.at('generators'))) {
    throw refusal(
      'a templatePatch or the template of a generator also sets the source',
      'Change the template and its patches by hand: see docs/migrate.md.',
    );
  }
}

function overridesSource(place: Place): boolean {
  const has = (...path: string[]): boolean => place.at('template', 'spec', ...path).exists;
  if (has('sources') || BLOCKS.some((block) => has('source', block))) return true;
  return [...place.items(), ...place.entries()].some(overridesSource);
}

function templateOf({ spec }: Application): Pick<Application, 'name' | 'namespace'> {
  return { name: spec.parent.text('metadata', 'name') ?? '', namespace: undefined };
}

function asObject({ name, namespace }: Pick<Application, 'name' | 'namespace'>, spec: Value | undefined): ValueMap {
  return { metadata: { name, namespace: namespace ?? null }, spec: spec ?? null };
}

function edited(spec: Place, edits: readonly Edit[]): Value | undefined {
  return valueAt(applyEdits(spec.document.root, edits), ...spec.path);
}
