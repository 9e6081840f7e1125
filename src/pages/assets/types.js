// The shapes that the engine sends. Row values always arrive as text, so that none loses a digit.

/** @typedef {{id: string, secret: string}} Link */
/** @typedef {Record<string, string | null>} Row */
/** @typedef {{statement: string, params?: (string | null)[] | null}} Statement */

/**
 * @typedef {object} ProblemBody
 * @property {string} code
 * @property {string} [reason]
 * @property {string} message
 * @property {string} [errorId]
 * @property {{actor: string, action: string, text: string, command?: string}[]} nextSteps
 */

/**
 * @typedef {object} Challenge
 * @property {string} challenge
 * @property {string} rpId
 * @property {string[]} allowCredentials
 * @property {string[]} digests
 * @property {string | null} choice
 */

/**
 * Something that a person signs or rejects.
 * @typedef {object} SignRequest
 * @property {string} id
 * @property {"HOLD" | "UNDO" | "ALLOWANCE"} purpose
 * @property {"PENDING" | "SIGNED" | "SPENT" | "REJECTED" | "EXPIRED"} status
 * @property {string} createdAt
 * @property {string} expiresAt
 * @property {string | null} signedAt
 * @property {string | null} signedBy
 * @property {string | null} note
 */

/**
 * @template Detail
 * @typedef {{agent: string, request: SignRequest, challenge: Challenge | null, detail: Detail}} View
 */

/**
 * @typedef {object} RowChange
 * @property {string} table
 * @property {string} op
 * @property {Row | null} [key]
 * @property {Row | null} [before]
 * @property {Row | null} [after]
 * @property {boolean} [cascaded]
 * @property {string[]} [columns] In the table's order.
 * @property {string[]} [databaseColumns] Columns that the database fills in when the write applies.
 * @property {boolean} [blindWrite]
 * @property {boolean} [redacted]
 * @property {boolean} [pruned]
 */

/**
 * @typedef {object} Hold
 * @property {string} headline
 * @property {string} intent
 * @property {string} status
 * @property {string} whyText
 * @property {(Statement & {intent: string})[]} statements
 * @property {RowChange[]} lines
 * @property {string[]} unguardedTables
 */

/**
 * @typedef {object} Allowance
 * @property {string} status
 * @property {string} intent
 * @property {string[]} tables
 * @property {number} maxRows
 * @property {number} usedRows
 * @property {string} expiresAt
 */

/** @typedef {{keepRuns: string[], keepTables: string[], keepRows: string[], ownColumns: boolean}} Narrowing */

/**
 * @typedef {object} UndoLine
 * @property {string} rowId
 * @property {"RESTORE" | "SKIP"} action
 * @property {string} op
 * @property {string} table
 * @property {Row | null} [key]
 * @property {Row | null} [now]
 * @property {Row | null} [set]
 * @property {boolean} cascaded
 * @property {string} [conflict]
 * @property {string} [sqlState]
 * @property {string[]} [changedColumns]
 * @property {boolean} [redacted]
 */

/**
 * @typedef {object} Undo
 * @property {"PENDING" | "APPLYING" | "APPLIED" | "STALE" | "EXPIRED" | "REJECTED"} status
 * @property {string[]} agents
 * @property {"CHANGE" | "RUN" | "TASK"} scope
 * @property {string} scopeId
 * @property {string} intent
 * @property {number} rows
 * @property {number} skipped
 * @property {number} ownColumnRows
 * @property {{lines: number, restored: number, skipped: number, pending: number} | null} [progress]
 * @property {Narrowing} narrowing
 * @property {string | null} choice
 * @property {{table: string, rows: number, skipped: number}[]} tables
 * @property {{runId: string, agent: string, intent: string | null}[]} runs
 * @property {UndoLine[]} items
 * @property {number | null} [nextLine]
 */

/** @typedef {{agent: string, request: SignRequest, headline: string, intent: string, url: string}} Waiting */

/**
 * @typedef {object} Run
 * @property {string} runId
 * @property {string} taskId
 * @property {string | null} [intent]
 * @property {string} startedAt
 * @property {number} held
 * @property {number} refused
 * @property {number} reverted
 * @property {number} reads
 * @property {number} rowsWritten
 * @property {string[]} tables
 */

/**
 * @typedef {object} Change
 * @property {string} changeId
 * @property {string} at
 * @property {{name: string, runId?: string | null}} actor
 * @property {string | null} [intent]
 * @property {string} op
 * @property {string | null} [statement]
 * @property {(string | null)[] | null} [params]
 * @property {string[]} tables
 * @property {number} [rows]
 * @property {string} status
 * @property {string | null} [signedBy]
 * @property {string | null} [appliedAs] For a hold: the change that applied it.
 * @property {boolean} [rowChangesTruncated]
 * @property {{code: string, message: string} | null} [reason]
 * @property {RowChange[]} [rowChanges]
 */

/** @typedef {{at: string, reads: number, writes: number, holds: number, refusals: number}} Bucket */

/**
 * @template Item
 * @typedef {{items: Item[], nextCursor?: string}} Page
 */

export {};
