// Works out the edits for one Application, or refuses it whole.

import { readApplicationSource, renderedSources } from '../../argocd/application.ts';
import { buildVariablesOf } from '../../argocd/build-variables.ts';
import { failuresOf } from '../../lib/errors/error.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { type Value, valueAt } from '../../lib/yaml/value.ts';
import type { PluginScript } from '../repository/avp.ts';
import type { Checkout } from '../repository/checkout.ts';
import { needsArgoCd, planRender } from '../repository/render.ts';
import { applicationOf, type DeclaredApplication, isTemplated, sourcesToRender } from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import type { Wishes } from './conversion.ts';
import { convertSource } from './convert.ts';
import { applyEdits, type Edit } from './edit.ts';
import type { Patches } from './patches.ts';
import { checkReach } from './reach.ts';
import { guessRules, type Judgement, judgeRules, unjudged } from './rules.ts';
import type { Editor } from './text/editor.ts';
import { notChecked, type Version, verify, verifyAnyNamespace } from './verify.ts';

export interface Context extends Wishes {
  checkout: Checkout | undefined;
  definitions: readonly PluginScript[];
  hasGlobalRules: boolean;
  keepsRules: boolean;
  patches: Patches;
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
  context: Context,
): Promise<Migration> {
  const migrations: SourceMigration[] = [];
  for (const source of sourcesToRender(application))
    migrations.push(await migrateSource(application, source, editor, context));
  const changed = migrations.filter(({ edits }) => edits.length > 0);
  const ofSources = changed.flatMap(({ edits }) => edits);
  const allBecomeStable = migrations.every(({ becomesStable }) => becomesStable);
  const ofRules = await rulesFor(application, ofSources, allBecomeStable, context);

  const edits = [...ofSources, ...ofRules.edits];
  if (edits.length === 0) {
    const reasons = new Set(migrations.flatMap(({ findings }) => findings));
    return { edits, findings: reasons.size > 0 ? [...reasons] : ['it has no source to render'], notes: [] };
  }
  checkReach(application);
  context.patches.check(application);
  const notes = [...changed.flatMap((each) => each.notes), ...ofRules.notes];
  if (context.target === 'gateway' && changed.length > 0)
    notes.push(
      'install the gateway first: without it, purser.stable is ignored silently and references are deployed as text',
    );
  return { edits, findings: changed.flatMap(({ findings }) => findings), notes };
}

async function migrateSource(
  application: DeclaredApplication,
  source: YamlNode,
  editor: Editor,
  context: Context,
): Promise<SourceMigration> {
  const { checkout, definitions, helmNamespace, plugin } = context;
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

  const outcome = convertSource({ ...context, source, folder, variables, isTemplate, editor });
  if ('left' in outcome) return { edits: [], findings: [outcome.left], notes: [] };
  const { edit, notes, wasAvp, becomesStable, lacksNamespace } = outcome;
  const migrated = versionAfter(edit);
  // Throws if a file in the folder puts another block beside the new one.
  if (folder) planRender(migrated.source, { folder, variables, plugin });

  const migration = { edits: [edit], findings: [], notes, becomesStable };
  if (!checkout || !context.verifies) return migration;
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
  { checkout, hasGlobalRules, keepsRules, plugin }: Context,
): Promise<Judgement> {
  const { spec } = application;
  const migrated = applicationOf(application, edited(spec, edits));
  const usesPurser = renderedSources(migrated).some(
    (source) =>
      source.plugin?.name === plugin ||
      formatJson(valueAt(source.helm, 'parameters') ?? null).includes('purser.stable'),
  );
  if (keepsRules || spec.items('ignoreDifferences').length === 0 || !usesPurser) return { edits: [], notes: [] };
  const isTemplate = application.kind === 'ApplicationSet';
  if (checkout && !isTemplate) return judgeRules(spec, migrated, checkout, hasGlobalRules);
  if (allBecomeStable) return guessRules(spec, hasGlobalRules);
  return unjudged(isTemplate ? TEMPLATE : 'that takes --repo');
}

function edited(node: YamlNode, edits: readonly Edit[]): Value | undefined {
  return valueAt(applyEdits(node.document.root, edits), ...node.path);
}
