//! The rows of `system_auth`, as Cassandra stores them. Only a superuser is shown the hashes of passwords.

use gyre_coordinator::Context;
use gyre_model::access::{Permission, Role};

use super::row::Row;

pub(super) fn rows(table: &str, context: &Context) -> Vec<Row> {
    let (roles, shows_hashes) = (&*context.metadata.roles, context.require_superuser("see hashes").is_ok());
    let rows_of = |role: &Role| {
        let (row, granted) =
            (Row::default().with("role", &role.name), role.member_of.iter().map(|&id| &roles[id].name));
        match table {
            "roles" => vec![
                row.with("can_login", role.can_log_in)
                    .with("is_superuser", role.is_superuser)
                    .with_all("member_of", granted)
                    .with_some("salted_hash", role.password_hash.as_ref().filter(|_| shows_hashes).map(|hash| &hash.0)),
            ],
            "role_members" => {
                granted.map(|name| Row::default().with("role", name).with("member", &role.name)).collect()
            }
            "role_permissions" | "resource_role_permissons_index" => {
                let grants =
                    role.grants.iter().map(|(resource, held)| (resource.path(), held.iter().map(Permission::name)));
                grants.map(|(path, names)| row.clone().with("resource", path).with_all("permissions", names)).collect()
            }
            _ => Vec::new(),
        }
    };
    roles.iter().flat_map(rows_of).collect()
}
