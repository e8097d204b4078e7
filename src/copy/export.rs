//! `COPY TO`. A file appears only once it is whole, so a failed export leaves an older one as it was.

use std::fs::{File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Copy, Field, Target, list};
use crate::client::Client;

const PAGE_ROWS: i32 = 2000;

pub(super) async fn run(copy: &Copy, target: &Target, client: &Client) -> Result<usize> {
    let fields = target.choose(&copy.columns)?;
    let export = Export { copy, target, fields: &fields, client };
    let Some(path) = &copy.file else { return export.write(std::io::stdout(), ProgressBar::hidden()).await };

    let style = ProgressStyle::with_template("{spinner} {human_pos} rows, {elapsed}")?;
    let progress = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let cannot_write = || format!("cannot write {}", path.display());
    let existing = path.metadata().ok();
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return export.write(File::create(path).with_context(cannot_write)?, progress).await;
    }
    let path = path.canonicalize().unwrap_or(path.clone());
    let permissions = existing.map_or(Permissions::from_mode(0o666), |existing| existing.permissions());
    let draft = tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(Path::new(".")));
    let draft = draft.map_err(|error| std::io::Error::from(error.kind())).with_context(cannot_write)?;
    let rows = export.write(draft.as_file(), progress).await?;
    draft.as_file().sync_all().with_context(cannot_write)?;
    draft.persist(&path).with_context(cannot_write)?;
    Ok(rows)
}

struct Export<'a> {
    copy: &'a Copy,
    target: &'a Target,
    fields: &'a [Field],
    client: &'a Client,
}

impl Export<'_> {
    async fn write(&self, out: impl Write, progress: ProgressBar) -> Result<usize> {
        let (mut out, options) = (BufWriter::new(out), &self.copy.options);
        let (dialect, style) = (options.dialect, &options.style);
        if options.header == Some(true) {
            dialect.write(&mut out, self.fields.iter().map(|field| Some(field.column.name.clone())), &style.null)?;
        }
        let query = format!("SELECT {} FROM {}", list(self.fields), self.target.name);
        let mut pages = self.client.pages(&query).in_bulk(options.page_rows.unwrap_or(PAGE_ROWS));
        while let Some(page) = pages.next().await? {
            for row in &page.rows {
                let cells = page.columns.iter().zip(row).map(|(column, value)| {
                    value.as_ref().map(|value| style.format(&column.cql_type, value)).transpose()
                });
                dialect.write(&mut out, cells.collect::<Result<Vec<_>>>()?.into_iter(), &style.null)?;
            }
            progress.inc(page.rows.len() as u64);
        }
        out.flush()?;
        Ok(progress.position() as usize)
    }
}
