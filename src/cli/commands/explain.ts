import type { Command } from 'commander';

export function addExplainCommand(_hardware: Command): void {}
