export interface Cell {
  text: string;
  /** The type of a workbook's cell, if it is not text. */
  type?: 'number' | 'error';
}

export interface TableRow {
  line: number;
  cells: Cell[];
}

export interface Table {
  /** For a workbook: the sheet's name. */
  sheet?: string;
  rows: TableRow[];
  /** The file is not Unicode, so what its letters beyond ASCII mean is a guess. */
  isGuessed?: boolean;
}
