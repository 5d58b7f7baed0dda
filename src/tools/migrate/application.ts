// Works out the edits for one Application, or refuses it whole.

import { readApplicationSource, renderedSources } from '../../argocd/application.ts';
import { buildVariablesOf } from '../../argocd/build-variables.ts';
import { BLOCKS } from '../../argocd/renderer.ts';
import { failuresOf } from '../../lib/errors/error.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { type Value, valueAt } from '../../lib/yaml/value.ts';
import type { PluginScript } from '../repository/avp.ts';
import { needsArgoCd, planRender } from '../repository/render.ts';
import {
  applicationOf,
  applicationSetSpec,
  type DeclaredApplication,
  isTemplated,
  sourcesToRender,
} from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { convertSource, type MigrateOptions } from './convert.ts';
import { applyEdits, type Edit, refusal } from './edit.ts';
import { guessRules, judgeRules, keepRules, type RuleChanges } from './ignore-rules.ts';
import type { Editor } from './text/editor.ts';
import { notChecked, type Version, verify, verifyAnyNamespace } from './verify.ts';

/** The options of one run, with what it has found among all its files. */
export interface MigrationRun extends MigrateOptions {
  applications: readonly DeclaredApplication[];
  definitions: readonly PluginScript[];
  /** Whether argocd-cm has rules for `ignoreDifferences` too. */
  hasGlobalRules: boolean;
}

export interface Migration {
  edits: Edit[];
  /** Lines for the report. */
  findings: string[];
  notes: string[];
}

type SourceMigration = Migration & { becomesStable?: boolean };

const TEMPLATE = 'an ApplicationSet is rendered only once its generators have run';

export async function migrateApplication(
  application: DeclaredApplication,
  editor: Editor,
  run: MigrationRun,
): Promise<Migration> {
  const migrations: SourceMigration[] = [];
  for (const source of sourcesToRender(application))
    migrations.push(await migrateSource(application, source, editor, run));
  const changed = migrations.filter(({ edits }) => edits.length > 0);
  const ofSources = changed.flatMap(({ edits }) => edits);
  const allBecomeStable = migrations.every(({ becomesStable }) => becomesStable);
  const ofRules = await rulesFor(application, ofSources, allBecomeStable, run);

  const edits = [...ofSources, ...ofRules.edits];
  if (edits.length === 0) {
    const reasons = new Set(migrations.flatMap(({ findings }) => findings));
    return { edits, findings: reasons.size > 0 ? [...reasons] : ['it has no source to render'], notes: [] };
  }
  refuseIndirect(application);
  refusePatched(application, run.applications);
  const notes = [...changed.flatMap((each) => each.notes), ...ofRules.notes];
  if (run.target === 'gateway' && changed.length > 0)
    notes.push(
      'install the gateway first: without it, purser.stable is ignored silently and references are deployed as text',
    );
  return { edits, findings: changed.flatMap(({ findings }) => findings), notes };
}

async function migrateSource(
  application: DeclaredApplication,
  source: YamlNode,
  editor: Editor,
  run: MigrationRun,
): Promise<SourceMigration> {
  const { checkout, definitions, helmNamespace, plugin } = run;
  const isTemplate = application.kind === 'ApplicationSet';
  const versionAfter = (...edits: Edit[]): Version => ({
    application: applicationOf(application, edited(application.spec, edits)),
    source: readApplicationSource(edited(source, edits)),
  });
  const old = versionAfter();
  const variables = buildVariablesOf(old.application, old.source, checkout?.settings.argocd?.namespace);
  const { repoURL, path, chart, targetRevision } = old.source;
  const folder = [repoURL, path, chart, targetRevision].some(isTemplated)
    ? undefined
    : await checkout?.folderOf(old.source, old.application).catch((error) => void failuresOf(error));

  const outcome = convertSource({ ...run, source, folder, variables, isTemplate, editor });
  if ('left' in outcome) return { edits: [], findings: [outcome.left], notes: [] };
  const { edit, notes, wasAvp, becomesStable, lacksNamespace } = outcome;
  const migrated = versionAfter(edit);
  // Throws if a file in the folder puts another block beside the new one.
  if (folder) planRender(migrated.source, { folder, variables, plugin });

  const migration = { edits: [edit], findings: [], notes, becomesStable };
  if (!checkout || !run.verifies) return migration;
  if (isTemplate) throw notChecked(needsArgoCd(TEMPLATE));
  const oldSetup = { avpDiscovers: wasAvp, definitions, helmNamespace };
  const findings = await verify(old, migrated, checkout, oldSetup);
  if (lacksNamespace) findings.push(await verifyAnyNamespace(old, migrated, checkout, oldSetup));
  return { ...migration, findings };
}

/** An Application that was moved earlier is judged too, so that its rules can go once a checkout is at hand. */
async function rulesFor(
  application: DeclaredApplication,
  edits: Edit[],
  allBecomeStable: boolean,
  { checkout, hasGlobalRules, keepsRules, plugin }: MigrationRun,
): Promise<RuleChanges> {
  const { spec } = application;
  const migrated = applicationOf(application, edited(spec, edits));
  const usesPurser = renderedSources(migrated).some(
    (source) =>
      source.plugin?.name === plugin ||
      formatJson(valueAt(source.helm, 'parameters') ?? null).includes('purser.stable'),
  );
  if (keepsRules || spec.items('ignoreDifferences').length === 0 || !usesPurser) return { edits: [], notes: [] };
  const isTemplate = application.kind === 'ApplicationSet';
  if (checkout && !isTemplate) return judgeRules(application, migrated, checkout, hasGlobalRules);
  if (allBecomeStable) return guessRules(application, hasGlobalRules);
  return keepRules(isTemplate ? TEMPLATE : 'that takes --repo');
}

function edited(node: YamlNode, edits: readonly Edit[]): Value | undefined {
  return valueAt(applyEdits(node.document.root, edits), ...node.path);
}

/** Refuses an Application whose source an edit of its `spec` would not change, or not wholly. */
function refuseIndirect(application: DeclaredApplication): void {
  const { kind, spec } = application;
  if (spec.document.yaml.host)
    throw refusal(
      'the Application stands inside a string',
      'Move those values into valuesObject or a file, and run again.',
    );
  if (kind !== 'ApplicationSet') return;
  const set = applicationSetSpec(application);
  if (/\b(sources?|helm|plugin)\b/.test(set.text('templatePatch') ?? '') || overridesSource(set.at('generators'))) {
    throw refusal(
      'a templatePatch or the template of a generator also sets the source',
      'Change the template and its patches by hand: see docs/migrate.md.',
    );
  }
}

function overridesSource(node: YamlNode): boolean {
  const has = (...path: string[]): boolean => node.at('template', 'spec', ...path).exists;
  if (has('sources') || BLOCKS.some((block) => has('source', block))) return true;
  return [...node.items(), ...node.entries()].some(overridesSource);
}

/** Refuses Kustomize's patches of Applications, and their bases. A patch replaces a list whole, so neither can change alone. */
function refusePatched(application: DeclaredApplication, all: readonly DeclaredApplication[]): void {
  const has = ({ sources }: DeclaredApplication, ...keys: string[]): boolean =>
    sources.some((source) => keys.some((key) => source.at(key).exists));
  const namesakes = all.filter(
    ({ kind, name, holder }) => kind === application.kind && name === application.name && holder.text('kind'),
  );
  const hasBase = namesakes.some((each) => has(each, 'repoURL'));
  // A patch names no repository, and either no folder or an Application that has one.
  const patches = namesakes.filter((each) => !has(each, 'repoURL') && (hasBase || !has(each, 'path', 'chart')));
  const byHand = 'Migrate the output of `kustomize build`, and carry the change over to the base and its patches.';
  if (patches.includes(application)) throw refusal('the source has no repoURL, so this is a patch', byHand);
  if (patches.some((each) => has(each, ...BLOCKS))) throw refusal('a patch also sets the source', byHand);
}
