export { findValueFields as findSlots } from './chart-values.ts';
