//! Users, groups, and the policies that they hold.

use std::collections::BTreeSet;
use std::sync::Arc;

use access::{Caller, Policy, READY_MADE, UserId};
use serde::{Deserialize, Serialize};

use super::NewKey;
use crate::{Bucket, Master, MasterError};

/// Of one user or group. They bound what each request must go through.
const MOST_POLICIES: usize = 20;
const MOST_GROUPS: usize = 20;
const EMAIL_BYTES: usize = 254;
const LAST_USER: &str = "user";

#[derive(Clone, Serialize, Deserialize)]
pub struct User {
    pub id: UserId,
    pub email: Option<String>,
    pub is_enabled: bool,
    pub policies: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Group {
    pub policies: BTreeSet<String>,
}

#[derive(Clone, Copy)]
pub enum Holder<'a> {
    User(&'a str),
    Group(&'a str),
}

/// Puts `name` into `names`, or takes it out.
fn toggle(names: &mut BTreeSet<String>, name: &str, is_in: bool, most: usize) -> Result<(), MasterError> {
    match is_in {
        true if !names.contains(name) && names.len() >= most => {
            Err(MasterError::refused(format!("{name:?} would be one more than the limit of {most}")))
        }
        true => Ok(_ = names.insert(name.into())),
        false if names.remove(name) => Ok(()),
        false => Err(MasterError::refused(format!("{name:?} is not among {names:?}"))),
    }
}

impl Master {
    pub fn users(&self) -> Vec<(String, Arc<User>)> {
        self.accounts.users.all()
    }

    pub fn groups(&self) -> Vec<(String, Arc<Group>)> {
        self.accounts.groups.all()
    }

    /// The ready-made ones first.
    pub fn policy_names(&self) -> Vec<String> {
        let own = self.accounts.policies.all().into_iter().map(|(name, _)| name);
        READY_MADE.iter().map(|(name, _)| (*name).into()).chain(own).collect()
    }

    pub fn policy(&self, name: &str) -> Result<Arc<Policy>, MasterError> {
        match self.accounts.ready_made.iter().find(|(own, _)| *own == name) {
            Some((_, policy)) => Ok(policy.clone()),
            None => self.accounts.policies.require(name),
        }
    }

    pub fn user_id(&self, name: &str) -> Result<UserId, MasterError> {
        if name == self.root.user { Ok(UserId::ROOT) } else { self.accounts.users.require(name).map(|user| user.id) }
    }

    pub fn name_of(&self, id: UserId) -> String {
        if id == UserId::ROOT {
            return self.root.user.clone();
        }
        // No user can have a name with a colon.
        self.accounts.users.matching(|user| user.id == id).pop().map_or(format!("removed:{}", id.0), |(name, _)| name)
    }

    /// `None` if the user is disabled.
    pub(super) fn caller(&self, name: &str) -> Option<Caller> {
        let user = self.accounts.users.get(name).filter(|user| user.is_enabled)?;
        let groups: Vec<_> = user.groups.iter().filter_map(|group| self.accounts.groups.get(group)).collect();
        let names: BTreeSet<_> = groups.iter().flat_map(|group| &group.policies).chain(&user.policies).collect();
        let policies = names.into_iter().map(|name| self.policy(name).ok()).collect::<Option<_>>()?;
        Some(Caller { user: user.id, name: name.into(), policies, is_temporary: false, session_policy: None })
    }

    /// With its first key. Without `policies` it may make buckets.
    pub async fn add_user(
        &self,
        name: &str,
        email: Option<&str>,
        policies: &[&str],
        key: &mut NewKey,
    ) -> Result<(), MasterError> {
        let (sealer, mut change) = (self.sealer().await?, self.change_accounts().await?);
        if name == self.root.user {
            return Err(MasterError::refused(format!("{name:?} is the root user's name")));
        }
        // It would be meant for an earlier user of this name.
        let names_it = |bucket: &&Arc<Bucket>| bucket.attributes.policy().is_some_and(|policy| policy.names_user(name));
        if let Some(bucket) = self.buckets.read().values().find(names_it) {
            return Err(MasterError::refused(format!(
                "the policy of the bucket {:?} names {name:?} already; take that out first",
                bucket.name
            )));
        }
        if let Some(email) = email {
            if email.len() > EMAIL_BYTES || !email.contains('@') || email.contains(char::is_control) {
                return Err(MasterError::refused(format!("{email:?} is not an email address")));
            }
            if let Some((other, _)) = self.user_with_email(email) {
                return Err(MasterError::refused(format!("the user {other:?} has the address {email:?} already")));
            }
        }
        let id = UserId(self.accounts.counters.get(LAST_USER).map_or(0, |last| *last) + 1);
        let (email, groups) = (email.map(Into::into), BTreeSet::new());
        let mut user = User { id, email, is_enabled: true, policies: BTreeSet::new(), groups };
        for policy in if policies.is_empty() { &[READY_MADE[0].0] } else { policies } {
            self.policy(policy)?;
            toggle(&mut user.policies, policy, true, MOST_POLICIES)?;
        }
        self.accounts.users.add(&mut change, name, user)?;
        self.accounts.counters.put(&mut change, LAST_USER, id.0);
        self.file_key(&mut change, name, key, sealer)?;
        self.commit_own(change).await
    }

    pub(super) fn user_with_email(&self, email: &str) -> Option<(String, Arc<User>)> {
        self.accounts
            .users
            .matching(|user| user.email.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(email)))
            .pop()
    }

    /// With its keys. Its buckets stay, for an administrator to give to another.
    pub async fn remove_user(&self, name: &str) -> Result<(), MasterError> {
        let mut change = self.change_accounts().await?;
        self.access_keys(Some(name))?.iter().for_each(|(key, _)| self.accounts.access_keys.remove(&mut change, key));
        self.accounts.users.remove(&mut change, name);
        self.commit_own(change).await
    }

    async fn edit_user(
        &self,
        name: &str,
        edit: impl FnOnce(&mut User) -> Result<(), MasterError>,
    ) -> Result<(), MasterError> {
        let mut change = self.change_accounts().await?;
        let mut user = User::clone(&*self.accounts.users.require(name)?);
        edit(&mut user)?;
        self.accounts.users.put(&mut change, name, user);
        self.commit_own(change).await
    }

    pub async fn enable_user(&self, name: &str, is_enabled: bool) -> Result<(), MasterError> {
        self.edit_user(name, |user| {
            user.is_enabled = is_enabled;
            Ok(())
        })
        .await
    }

    pub async fn add_group(&self, name: &str) -> Result<(), MasterError> {
        let mut change = self.change_accounts().await?;
        self.accounts.groups.add(&mut change, name, Group::default())?;
        self.commit_own(change).await
    }

    pub async fn remove_group(&self, name: &str) -> Result<(), MasterError> {
        let mut change = self.change_accounts().await?;
        self.accounts.groups.require(name)?;
        if let Some((member, _)) = self.accounts.users.matching(|user| user.groups.contains(name)).first() {
            return Err(MasterError::refused(format!(
                "the group {name:?} has members, such as {member:?}; have them leave"
            )));
        }
        self.accounts.groups.remove(&mut change, name);
        self.commit_own(change).await
    }

    pub async fn set_membership(&self, group: &str, user: &str, is_member: bool) -> Result<(), MasterError> {
        let edit = |user: &mut User| {
            self.accounts.groups.require(group)?;
            toggle(&mut user.groups, group, is_member, MOST_GROUPS)
        };
        self.edit_user(user, edit).await
    }

    fn check_not_ready_made(name: &str) -> Result<(), MasterError> {
        match READY_MADE.iter().any(|(own, _)| *own == name) {
            true => Err(MasterError::refused(format!("the policy {name:?} is ready-made, and stays as it is"))),
            false => Ok(()),
        }
    }

    /// Makes or replaces it.
    pub async fn set_policy(&self, name: &str, policy: Policy) -> Result<(), MasterError> {
        Self::check_not_ready_made(name)?;
        let mut change = self.change_accounts().await?;
        match self.accounts.policies.get(name) {
            Some(_) => self.accounts.policies.put(&mut change, name, policy),
            None => self.accounts.policies.add(&mut change, name, policy)?,
        }
        self.commit_own(change).await
    }

    pub async fn remove_policy(&self, name: &str) -> Result<(), MasterError> {
        Self::check_not_ready_made(name)?;
        let mut change = self.change_accounts().await?;
        self.accounts.policies.require(name)?;
        let user = self.accounts.users.matching(|user| user.policies.contains(name)).pop().map(|(name, _)| name);
        let group = self.accounts.groups.matching(|group| group.policies.contains(name)).pop().map(|(name, _)| name);
        if let Some(holder) = user.or(group) {
            return Err(MasterError::refused(format!(
                "the policy {name:?} is attached to {holder:?}; detach it first"
            )));
        }
        self.accounts.policies.remove(&mut change, name);
        self.commit_own(change).await
    }

    pub async fn attach_policy(&self, policy: &str, to: Holder<'_>, is_attached: bool) -> Result<(), MasterError> {
        let edit =
            |policies: &mut _| self.policy(policy).and_then(|_| toggle(policies, policy, is_attached, MOST_POLICIES));
        let name = match to {
            Holder::User(name) => return self.edit_user(name, |user| edit(&mut user.policies)).await,
            Holder::Group(name) => name,
        };
        let mut change = self.change_accounts().await?;
        let mut group = Group::clone(&*self.accounts.groups.require(name)?);
        edit(&mut group.policies)?;
        self.accounts.groups.put(&mut change, name, group);
        self.commit_own(change).await
    }
}
