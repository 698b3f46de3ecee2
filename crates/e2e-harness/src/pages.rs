//! Reads a list page by page. The Python and JavaScript recorders follow the same rules.

use std::collections::HashSet;

use rmcp::ServiceError;
use rmcp::model::{ErrorCode, PaginatedRequestParams};
use serde::Serialize;

/// A list that is longer than this is taken to have no end.
const MOST_PAGES: usize = 10_000;

/// The entries of a list, as far as it could be read.
pub(crate) struct List<V> {
    pub(crate) entries: Vec<V>,
    /// Whether a page came with no cursor. An empty cursor is a cursor like any other.
    pub(crate) is_whole: bool,
}

/// Reads one of the server's lists, if it declares it. `read` gives a page and its next cursor.
///
/// rmcp's own `list_all_tools` fails after 64 pages, and then drops what it has read.
pub(crate) async fn read_all<V: Serialize, F>(
    is_declared: bool,
    read: impl Fn(Option<PaginatedRequestParams>) -> F,
) -> Result<List<V>, ServiceError>
where
    F: Future<Output = Result<(Vec<V>, Option<String>), ServiceError>>,
{
    let mut entries = Vec::new();
    if !is_declared {
        return Ok(List { entries, is_whole: true });
    }
    let (mut cursor, mut seen) = (None, HashSet::new());
    while seen.len() < MOST_PAGES {
        let (page, next) =
            read(Some(PaginatedRequestParams::default().with_cursor(cursor))).await?;
        let Some(next) = next else {
            entries.extend(page);
            return Ok(List { entries, is_whole: true });
        };
        // A server that keeps the position itself may repeat a cursor, but never a whole page.
        if !seen.insert(serde_json::json!([next, page]).to_string()) {
            break;
        }
        entries.extend(page);
        cursor = Some(next);
    }
    Ok(List { entries, is_whole: false })
}

/// Like [`read_all`], but takes a list that the server does not have as empty. One capability
/// covers resources and templates, and a server may have only one of the lists.
pub(crate) async fn read_optional<V: Serialize, F>(
    is_declared: bool,
    read: impl Fn(Option<PaginatedRequestParams>) -> F,
) -> Result<List<V>, ServiceError>
where
    F: Future<Output = Result<(Vec<V>, Option<String>), ServiceError>>,
{
    read_all(is_declared, |params| {
        let is_first = params.as_ref().is_none_or(|params| params.cursor.is_none());
        let page = read(params);
        async move {
            match page.await {
                Err(ServiceError::McpError(error))
                    if is_first && error.code == ErrorCode::METHOD_NOT_FOUND =>
                {
                    Ok((Vec::new(), None))
                }
                page => page,
            }
        }
    })
    .await
}
