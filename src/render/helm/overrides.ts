export { overriddenFields as overriddenSlots, type ValueSources } from './chart-values.ts';
