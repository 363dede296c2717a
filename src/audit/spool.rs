//! A list that may be too long for memory. Its file has no name, and goes when it is dropped.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Seek, Write},
    marker::PhantomData,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{Result, error::in_file};

const NAME: &str = "a temporary file";

pub struct Spool<T>(BufWriter<File>, PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new() -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile().map_err(in_file(NAME))?), PhantomData))
    }

    pub fn push(&mut self, item: &T) -> Result<()> {
        serde_json::to_writer(&mut self.0, item).map_err(|error| in_file(NAME)(error.into()))
    }

    /// From the start. Only one reading can be under way.
    pub fn read(&mut self) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let rewound = self.0.flush().and_then(|()| self.0.rewind());
        let file = rewound.and_then(|()| self.0.get_ref().try_clone()).map_err(in_file(NAME))?;
        let items = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
        Ok(items.map(|item| item.map_err(|error| in_file(NAME)(error.into()))))
    }
}
