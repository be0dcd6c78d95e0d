pub use crate::impact::findings::package_manager_inside::package_manager_inside; // TEMP
